# SPDX-License-Identifier: BSD-2-Clause
# Prints "section page name" for each name in a page's NAME section other than the file's own.

FNR == 1 {
	page = section = FILENAME
	sub(/.*\//, "", page)
	sub(/\.[^.]*$/, "", page)
	sub(/.*\./, "", section)
}

$1 == ".Sh" {
	naming = $2 == "NAME"
}

naming && $1 == ".Nm" && $2 != page {
	print section, page, $2
}
