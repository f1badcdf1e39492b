"""Arrays that each thread of a kernel has to itself."""

# The type of an element, the array's name, and its length, all in C.
Scratch = tuple[str, str, str]
