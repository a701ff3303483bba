"""Reading graphs from files, public data sets, the generator, stores and Python objects."""
