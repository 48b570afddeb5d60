"""The starter reference and example queries; see README.md in this directory."""
