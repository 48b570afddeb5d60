"""Shotgun reads: recruitment, trimming, pileup and consensus."""
