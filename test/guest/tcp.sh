# shellcheck shell=sh
# SPDX-License-Identifier: BSD-2-Clause
# The part that tests our tcp provider against Debian's libdaplofa on Soft-iWARP; ./parts sources
# it.

# tcp_conf NAME LIBRARY PARAMETERS: both ends must know their adapter by the same name.
tcp_conf() {
	printf 'siw0 u2.0 nonthreadsafe default %s test.2.0 "%s" ""\n' "$2" "$3" \
		>"${tap_scratch:?}/$1.conf"
}

# tcp_with_debian CRC CASE: with each as the server.
tcp_with_debian() {
	tcp_conf siw libdaplofa.so.2 'iwarp0 0'
	tcp_conf tcp libdapltcp.so.2 "$(address_of siw0) security=none crc=$1 immed=emulated"
	tcp=DAT_OVERRIDE=$tap_scratch/tcp.conf siw=DAT_OVERRIDE=$tap_scratch/siw.conf
	debian "tcp with Soft-iWARP, our server" siw0 -S "$tcp" -C "$siw" -C LD_LIBRARY_PATH= -- "$2"
	debian "tcp with Soft-iWARP, our client" siw0 -C "$tcp" -S "$siw" -S LD_LIBRARY_PATH= -- "$2"
}

part_tcp() {
	have_reference "tcp with Soft-iWARP" &&
		have "tcp with Soft-iWARP" "${top_builddir:?}/.libs/libdapltcp.so.2" "ISA-L and OpenSSL" &&
		have "tcp with Soft-iWARP" /usr/bin/python3 python3 || return
	nested "tcp with Soft-iWARP" env MAX_WAIT=30 \
		python3 -B "${top_srcdir:?}/test/tcp/siw.py"

	# Soft-iWARP reports completion while TCP still refers to the pages of an unsignalled write.
	# dtest then fills them anew, at times after their CRC was taken and before they are read.
	tcp_with_debian off dtest
}

# Not among the default parts: dapltest's sends can outrun its receives, which siw does not survive.
part_tcp_dapltest() {
	have_reference "dapltest on tcp with Soft-iWARP" && tcp_with_debian on dapltest-T-V
}
