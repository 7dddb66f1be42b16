/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What makes a fabric like tcp behave as RDMA hardware does. There a message with no receive blocks
 * the whole stream, addresses are offsets, and any fault is a silent hang-up. So each end tells the
 * other of its receives, of what a key allows, of the transfers that it starts and of why it
 * leaves. Notes keep their order among the transfers and spend no receive. The fabric still checks
 * every key itself.
 */
#include <errno.h>

#include "providers/ofi/fab.h"

enum {
	ANSWER_NOTES = 5
};

int fab_open_notes(struct fab_conn *conn)
{
	struct fab_notes *notes = conn->notes;
	int err = fab_draw_key(&conn->dev->conns, -(uint32_t)FAB_NOTE_TYPES, &notes->id.value);

	if (!err)
		err = fab_register(fab_pd(conn->qp->pd), &conn->dev->mailbox, 1,
				   DAT_MEM_PRIV_WRITE_FLAG, &notes->region);
	if (!err)
		adapl_keymap_add(&conn->dev->conns, &notes->id);
	return err;
}

void fab_close_notes(struct fab_conn *conn)
{
	struct fab_notes *notes = conn->notes;

	if (!notes->region)
		return;
	adapl_keymap_remove(&conn->dev->conns, &notes->id);
	fab_deregister(fab_pd(conn->qp->pd), notes->region);
	notes->region = NULL;
}

uint64_t fab_note_data(const struct fab_conn *conn, enum fab_note type, uint32_t argument)
{
	return (uint64_t)(conn->notes->peer.id + type) << 32 | argument;
}

bool fab_note(struct fab_conn *conn, enum fab_note type, uint32_t argument, struct adapl_wr *wr)
{
	struct fab_notes *notes = conn->notes;
	/* The last place is kept for the goodbye. */
	struct fab_op *op = fab_next_op(conn, &conn->tx, type != FAB_NOTE_GOODBYE);
	struct fi_rma_iov remote = { notes->peer.mailbox, 0, notes->peer.key };
	struct iovec nothing = { &conn->dev->mailbox, 0 };
	struct fi_msg_rma msg = {
		.msg_iov = &nothing,
		.desc = &notes->region->desc,
		.rma_iov = &remote,
		.rma_iov_count = 1,
		.context = op,
		.data = fab_note_data(conn, type, argument),
	};
	uint64_t flags =
		FI_COMPLETION | FI_REMOTE_CQ_DATA |
		(wr || type == FAB_NOTE_GOODBYE ? FI_DELIVERY_COMPLETE : FI_INJECT_COMPLETE);

	if (!op)
		return false;
	op->wr = wr;
	return fab_started(conn, &conn->tx, fi_writemsg(conn->ep, &msg, flags));
}

/* They are saved up while the peer knows of more than it has yet to hear of. */
static bool announce_receives(struct fab_conn *conn)
{
	struct fab_notes *notes = conn->notes;
	int32_t news = (int32_t)(conn->rx.posted - notes->announced);

	if (news < (int32_t)(notes->announced - conn->rx.retired))
		return true;
	while (news > 0) {
		uint32_t size = notes->sizes[notes->announced % FAB_MAX_RECVS], count = 1;

		while (count < (uint32_t)news &&
		       notes->sizes[(notes->announced + count) % FAB_MAX_RECVS] == size)
			count++;
		if (size != notes->size_told && !fab_note(conn, FAB_NOTE_SIZE, size, NULL))
			return false;
		notes->size_told = size;
		if (!fab_note(conn, FAB_NOTE_RECEIVES, count, NULL))
			return false;
		notes->announced += count;
		notes->greeted = true;
		news -= (int32_t)count;
	}
	return true;
}

static bool send_number(struct fab_conn *conn, uint64_t number)
{
	return fab_note(conn, FAB_NOTE_WORD, number >> 32, NULL) &&
	       fab_note(conn, FAB_NOTE_WORD, (uint32_t)number, NULL);
}

/* One that is cut short starts again, since its key may go meanwhile. */
static bool answer(struct fab_conn *conn)
{
	struct fab_notes *notes = conn->notes;
	struct adapl_key *key = adapl_keymap_find(&fab_pd(conn->qp->pd)->offered, notes->question);
	struct fab_grant grant = { 0 };

	if (key)
		grant = adapl_container_of(key, struct fab_region, remote)->grant;
	if (!fab_next_op(conn, &conn->tx, ANSWER_NOTES) || !send_number(conn, grant.addr) ||
	    !send_number(conn, grant.length) ||
	    !fab_note(conn, FAB_NOTE_ANSWER, grant.rights, NULL))
		return false;
	notes->told[notes->question % FAB_KNOWN_KEYS] = notes->question;
	notes->denied = !key;
	notes->questioned = false;
	return true;
}

bool fab_send_notes(struct fab_conn *conn)
{
	struct fab_notes *notes = conn->notes;

	if (!fab_running(conn) || !announce_receives(conn))
		return false;
	/* The first note shows the accepting side that the initiator is still there. */
	if (!notes->greeted && !notes->heard && !fab_note(conn, FAB_NOTE_NOTHING, 0, NULL))
		return false;
	notes->greeted = true;
	if (notes->reads_finished && !fab_note(conn, FAB_NOTE_READ, notes->reads_finished, NULL))
		return false;
	notes->reads_finished = 0;
	for (; notes->to_forget; notes->to_forget &= notes->to_forget - 1)
		if (!fab_note(conn, FAB_NOTE_FORGET, __builtin_ctzll(notes->to_forget), NULL))
			return false;
	return !notes->questioned || answer(conn);
}

static bool take_credits(struct fab_notes *notes, uint32_t count)
{
	if (count > FAB_MAX_RECVS - (notes->credits - notes->spent))
		return false;
	while (count--)
		notes->peer_sizes[notes->credits++ % FAB_MAX_RECVS] = notes->size_heard;
	notes->wanting = false;
	return true;
}

static void learn(struct fab_notes *notes, uint32_t rights)
{
	notes->answer.rights = rights;
	notes->known[notes->asked_for % FAB_KNOWN_KEYS] =
		(struct fab_known_key){ notes->asked_for, true, notes->answer };
	notes->asking = false;
}

static void part(struct fab_conn *conn, uint32_t why)
{
	if (why == FAB_BYE_TOO_LONG)
		conn->recv_fault = DAT_DTO_ERR_LOCAL_LENGTH;
	conn->hung_up = true;
	fab_end(conn, why == FAB_BYE_ORDERLY ? ADAPL_END_DISCONNECTED : ADAPL_END_BROKEN);
}

/* False if the peer has broken the protocol. */
static bool obey(struct fab_conn *conn, enum fab_note type, uint32_t argument)
{
	struct fab_notes *notes = conn->notes;

	switch (type) {
	case FAB_NOTE_NOTHING:
		return true;
	case FAB_NOTE_RECEIVES:
		return take_credits(notes, argument);
	case FAB_NOTE_SIZE:
		notes->size_heard = argument;
		return true;
	case FAB_NOTE_WANT:
		notes->wanted = true;
		return true;
	case FAB_NOTE_ASK:
		notes->question = argument;
		notes->questioned = true;
		/* A connection gets one wrong guess. */
		return !notes->denied;
	case FAB_NOTE_WORD:
		notes->answer.addr = notes->answer.addr << 32 | notes->answer.length >> 32;
		notes->answer.length = notes->answer.length << 32 | argument;
		return true;
	case FAB_NOTE_ANSWER:
		learn(notes, argument);
		return true;
	case FAB_NOTE_FORGET:
		notes->known[argument % FAB_KNOWN_KEYS].valid = false;
		return true;
	case FAB_NOTE_WRITING:
		notes->writing = argument;
		return true;
	case FAB_NOTE_WRITTEN:
		notes->writing = 0;
		notes->written = argument;
		conn->dev->base.rdma_ops++;
		return true;
	case FAB_NOTE_READING:
		if (notes->reads_begun - notes->reads_ended == FAB_MAX_READS)
			return false;
		notes->reading[notes->reads_begun++ % FAB_MAX_READS] = argument;
		conn->dev->base.rdma_ops++;
		return true;
	case FAB_NOTE_READ:
		if (argument > notes->reads_begun - notes->reads_ended)
			return false;
		notes->reads_ended += argument;
		return true;
	case FAB_NOTE_GOODBYE:
		part(conn, argument);
		return true;
	default:
		return false;
	}
}

void fab_take_note(struct fab_cq *cq, uint64_t data)
{
	struct fab_device *dev = fab_device(cq->pd->base.dev);
	uint32_t head = data >> 32, type = head % FAB_NOTE_TYPES;
	struct adapl_key *id = adapl_keymap_find(&dev->conns, head - type);
	struct fab_notes *notes = id ? adapl_container_of(id, struct fab_notes, id) : NULL;

	if (!notes || notes->conn->cq != cq)
		return;
	notes->heard = true;
	fab_stir(notes->conn);
	if (obey(notes->conn, type, (uint32_t)data))
		return;
	fab_log(dev, WARN, "%s broke the protocol with a note of type %u",
		adapl_addr_text(&notes->conn->base.remote).text, type);
	fab_end(notes->conn, ADAPL_END_BROKEN);
}
