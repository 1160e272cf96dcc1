"""Whether a library, a program or a wheel may hit an illegal instruction on a machine."""
