// Reads the first half of an iSCSI disk into a file, and writes that half back as the second, with every bit flipped.
//
// usage: disk FILE URL
#include <iscsi/iscsi.h>
#include <iscsi/scsi-lowlevel.h>
#include <stdio.h>
#include <stdlib.h>

enum { BLOCK = 512, HALF = 8192 }; // bytes; blocks

// Debian's libiscsi crashes on iSER requests above 128 KiB.
static const int request_blocks[] = {1, 7, 8, 16, 32, 64, 128, 256};

static struct iscsi_context *iscsi;

static void require(int condition, const char *what)
{
	if (!condition) {
		fprintf(stderr, "%s: %s\n", what, iscsi_get_error(iscsi));
		exit(1);
	}
}

static void finish(struct scsi_task *task, const char *what)
{
	require(task && task->status == SCSI_STATUS_GOOD, what);
	scsi_free_scsi_task(task);
}

int main(int argc, char **argv)
{
	static unsigned char data[256 * BLOCK];
	if (argc != 3)
		return 2;
	iscsi = iscsi_create_context("iqn.2026-01.test.softib:client");
	struct iscsi_url *url = iscsi_parse_full_url(iscsi, argv[2]);
	FILE *copy = fopen(argv[1], "w");
	require(url && copy, "arguments");
	iscsi_set_session_type(iscsi, ISCSI_SESSION_NORMAL);
	require(!iscsi_full_connect_sync(iscsi, url->portal, url->lun), "connect");

	for (int block = 0, turn = 0; block < HALF; turn++) {
		int blocks = request_blocks[turn % (sizeof request_blocks / sizeof *request_blocks)], size = blocks * BLOCK;
		struct scsi_iovec buffer = {data, size};
		finish(iscsi_read10_iov_sync(iscsi, url->lun, block, size, BLOCK, 0, 0, 0, 0, 0, &buffer, 1), "read");
		fwrite(data, size, 1, copy);
		for (int i = 0; i < size; i++)
			data[i] ^= 0xff;
		finish(iscsi_write10_iov_sync(iscsi, url->lun, HALF + block, NULL, size, BLOCK, 0, 0, 0, 0, 0, &buffer, 1), "write");
		block += blocks;
	}
	finish(iscsi_synchronizecache10_sync(iscsi, url->lun, 0, 0, 0, 0), "flush");
	return fclose(copy) != 0;
}
