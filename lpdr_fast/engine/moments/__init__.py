"""These modules sum the kernel-weighted moments in each window, from rows or from cells."""
