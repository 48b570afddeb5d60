"""The method of Kari et al. (2015): CGR, DSSIM, MDS and landmarks."""
