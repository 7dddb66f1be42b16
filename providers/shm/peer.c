/* SPDX-License-Identifier: BSD-2-Clause */
/* What all the connections to one trusted adapter have in common. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "providers/shm/shm.h"

struct shm_peer *shm_peer_get(struct shm_device *dev, int fd)
{
	struct shm_peer *peer;
	struct stat status;

	if (fstat(fd, &status))
		return NULL;
	adapl_list_for_each(node, &dev->peers) {
		peer = adapl_container_of(node, struct shm_peer, node);
		if (peer->inode == status.st_ino) {
			peer->refs++;
			return peer;
		}
	}
	peer = calloc(1, sizeof(*peer));
	if (peer)
		peer->control = shm_map_file(fd, SHM_CONTROL_SIZE);
	if (!peer || !peer->control) {
		adapl_free(peer);
		return NULL;
	}
	peer->refs = 1;
	peer->tasks_fd = -1;
	peer->inode = status.st_ino;
	adapl_list_add(&dev->peers, &peer->node);
	return peer;
}

void shm_peer_put(struct shm_peer *peer)
{
	if (!peer || --peer->refs)
		return;
	shm_peer_unmap(peer);
	munmap(peer->control, SHM_CONTROL_SIZE);
	if (peer->tasks_fd >= 0)
		close(peer->tasks_fd);
	adapl_list_del(&peer->node);
	adapl_free(peer);
}
