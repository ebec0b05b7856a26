/* The start of libibverbs' struct ibv_context, which its inline functions make part of its ABI. */
#ifndef SOFTIB_VERBS_CONTEXT_H
#define SOFTIB_VERBS_CONTEXT_H

struct ibv_context;

/* A CQ starts with a pointer to its context. */
typedef int req_notify_cq_fn(struct ibv_context **cq, int solicited_only);

struct ibv_context {
	void *device;
	void *earlier_ops[12];
	req_notify_cq_fn *req_notify_cq;
	void *later_ops[19];
	int cmd_fd;
};

#endif
