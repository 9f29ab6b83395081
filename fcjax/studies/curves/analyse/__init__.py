"""What polarisation curves show: rates at each current, the split of the loss, and what comes."""
