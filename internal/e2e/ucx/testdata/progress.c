/* Makes a worker, and prints which library the program's calls of ucp_worker_progress then lead to. */
#include <dlfcn.h>
#include <stdio.h>
#include <ucp/api/ucp.h>

static __attribute__((noipa)) void *progress_function(void)
{
	return ucp_worker_progress;
}

int main(void)
{
	const ucp_params_t params = { .field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG };
	const ucp_worker_params_t worker_params = { 0 };
	ucp_context_h context;
	ucp_worker_h worker;
	Dl_info library;

	if (ucp_init(&params, NULL, &context) != UCS_OK || ucp_worker_create(context, &worker_params, &worker) != UCS_OK)
		return 1;
	while (ucp_worker_progress(worker) != 0)
		continue;
	if (!dladdr(progress_function(), &library))
		return 2;
	puts(library.dli_fname);
	ucp_worker_destroy(worker);
	ucp_cleanup(context);
	return 0;
}
