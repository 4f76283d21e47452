"""Long studies of speed and error rates. Run each as ``python -m benchmarks.<name>``."""
