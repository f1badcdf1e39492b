"""GPU kernels, their launches, and the emulator that checks them."""
