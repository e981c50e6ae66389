"""What second derivatives say: covariances, flat directions and propagated errors."""
