"""The polarisation curve's equation, and its fit over all ages together."""
