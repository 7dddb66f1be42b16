# Builds the example link against an installed anydapl.

CFLAGS = -O2 -g -Wall -Wextra
PACKAGE = anydapl-link

libdaplunix.so: link.c
	$(CC) -std=c11 -D_GNU_SOURCE $(CFLAGS) -shared -fPIC -fvisibility=hidden -o $@ $< \
		$$(pkg-config --cflags --libs $(PACKAGE)) \
		-Wl,-rpath,"$$(pkg-config --variable=libdir $(PACKAGE))"
