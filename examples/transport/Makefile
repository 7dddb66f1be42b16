# Builds the example transport against an installed anydapl.

CFLAGS = -O2 -g -Wall -Wextra
PACKAGE = anydapl-transport

libdaplunix.so: connect.c memory.c provider.c transfer.c unix.h
	$(CC) -std=c11 -D_GNU_SOURCE $(CFLAGS) -shared -fPIC -fvisibility=hidden -o $@ \
		$(filter %.c,$^) $$(pkg-config --cflags --libs $(PACKAGE)) \
		-Wl,-rpath,"$$(pkg-config --variable=libdir $(PACKAGE))"
