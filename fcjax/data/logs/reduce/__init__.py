"""From readings to steps, as they stream."""
