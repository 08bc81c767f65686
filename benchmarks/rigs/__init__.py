"""`tune` on simulated rigs that are as imperfect as real ones, judged on their true equations."""
