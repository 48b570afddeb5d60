"""The package's errors. Each message states the cause and the remedy."""


class PlacerError(Exception):
    """Base of every error that placer raises intentionally."""


class UsageError(PlacerError):
    """The arguments are invalid, regardless of the input files' contents."""


class InputError(PlacerError):
    """A sequence file or table cannot be used."""


class NetworkError(PlacerError):
    """NCBI or a cluster could not be reached, or returned an invalid response."""


class DatabaseError(PlacerError):
    """A database cannot be opened or changed."""


class DatabaseMissingError(DatabaseError):
    """There is no database at the given path."""


class DatabaseDamagedError(DatabaseError):
    """A database's files disagree with its manifest."""


class DatabaseTooNewError(DatabaseError):
    """A later release of placer wrote this database."""


class DatabaseBusyError(DatabaseError):
    """Another process is writing this database."""
