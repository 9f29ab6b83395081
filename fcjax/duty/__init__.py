"""Life under a duty that was never tested, learnt from tests under other stresses."""
