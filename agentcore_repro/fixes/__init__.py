"""The smallest fix of each reported bug. Each module stands alone, to be pasted into an app or folded into the SDK."""
