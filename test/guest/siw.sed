# SPDX-License-Identifier: BSD-2-Clause
# Edits siw_cm.c and siw_qp_tx.c of Linux 6.12's Soft-iWARP; each paragraph must change something.
# The driver's two races (see dapl-verbs(7)) are closed while the module parameter `corrected` is
# set, and forced by `accept_delay_ms` and `send_delay_ms`.
/^static void siw_cm_llp_state_change(struct sock \*s);/ i\
bool siw_corrected = true;\
static unsigned int accept_delay_ms;\
unsigned int siw_send_delay_ms;\
module_param_named(corrected, siw_corrected, bool, 0644);\
module_param(accept_delay_ms, uint, 0644);\
module_param_named(send_delay_ms, siw_send_delay_ms, uint, 0644);

# The MPA reply has gone out, and the socket's callback is not yet set.
/^\tif (wait_for_peer_rts) {/ i\
	if (accept_delay_ms)\
		msleep(accept_delay_ms);

# Read what has come meanwhile.
/^int siw_accept(/,/^}/ {
	/^\tsiw_cep_set_free(cep);/ i\
	lock_sock(cep->sock->sk);\
	if (siw_corrected && !skb_queue_empty(&cep->sock->sk->sk_receive_queue))\
		cep->sock->sk->sk_data_ready(cep->sock->sk);\
	release_sock(cep->sock->sk);
}

# A segment has gone out. A peer that closes after the last has had the whole message.
/^\t\tif (unlikely(c_tx->tx_suspend)) {/ {
	i\
		extern bool siw_corrected;\
		extern unsigned int siw_send_delay_ms;\
		bool last = c_tx->pkt.ctrl.ddp_rdmap_ctrl & DDP_FLAG_LAST;\
		if (last && siw_send_delay_ms)\
			msleep(siw_send_delay_ms);
	s/) {/ \&\& !(last \&\& siw_corrected)&/
}
