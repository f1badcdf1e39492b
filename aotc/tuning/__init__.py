"""Searches each kernel's schedules on a device, and keeps what it finds as records for later builds."""
