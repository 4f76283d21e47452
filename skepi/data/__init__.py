"""Any input as columns and dates, the checks on it, and the Study that every model is fitted to."""
