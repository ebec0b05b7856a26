/* Starts libfabric's registration cache before main, and checks that its memory hooks see a page go. */
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define MUST(condition) ((condition) ? (void)0 : (fprintf(stderr, "libfabric: not so: %s\n", #condition), exit(1)))

enum { SIZE = 4096 };

static uint64_t key_of(struct fid_domain *domain, void *page)
{
	struct fid_mr *region;

	MUST(fi_mr_reg(domain, page, SIZE, FI_SEND, 0, 0, 0, &region, NULL) == 0);
	uint64_t key = fi_mr_key(region);
	MUST(fi_close(&region->fid) == 0);
	return key;
}

static void *map_at(void *address)
{
	return mmap(address, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

__attribute__((constructor)) static void start_cache(void)
{
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;

	hints->fabric_attr->prov_name = strdup("verbs");
	hints->ep_attr->type = FI_EP_MSG;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	MUST(fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, &info) == 0);
	MUST(fi_fabric(info->fabric_attr, &fabric, NULL) == 0 && fi_domain(fabric, info, &domain, NULL) == 0);

	void *page = map_at(NULL);
	uint64_t cached = key_of(domain, page);

	MUST(key_of(domain, page) == cached);
	MUST(munmap(page, SIZE) == 0 && map_at(page) == page);
	MUST(key_of(domain, page) != cached);
}
