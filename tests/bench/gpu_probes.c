// SPDX-License-Identifier: MIT
/*
 * What the probes on GPU calls cost the thread that passes them, in its own CPU time.
 *
 * A child calls the simulated driver, while this process reads the events as an agent does. Each
 * figure is the least of several rounds, less that of the same loop with no probe.
 */
#include <dlfcn.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "node/gpu/probes/tracer.h"
#include "node/gpu/probes/uprobes.h"
#include "node/symbols/module.h"

#define ROUNDS 9
#define CALLS 20000
#define KERNELS 12800
#define PACED_PER_S 100000
#define PACED_SECONDS 3
#define PACED_BURST 1000
#define PACED_CALLS_PER_S 8000 /* as from eight ranks */
#define PACED_CALLS_BURST 80
#define ARENA_BYTES (64 << 20)

enum work {
	WORK_LAUNCHES,
	WORK_GRAPHS,
	WORK_PACED_GRAPHS,
	WORK_KERNELS,
	WORK_PACED_KERNELS
};

struct job {
	pid_t pid;
	int socket;
	struct tracer *tracer; /* or NULL */
};

static const char *device_folder;
static const char *driver_path = "libcuda.so.1"; /* in that folder, unless it is absolute */

static void check(bool is_fine, const char *what)
{
	if (is_fine)
		return;
	fprintf(stderr, "gpu_probes: %s\n", what);
	exit(EXIT_FAILURE);
}

static void *find(const char *library, const char *symbol)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", *library == '/' ? "" : device_folder, library);

	void *handle = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
	void *found = handle ? dlsym(handle, symbol) : NULL;

	check(found, path);
	return found;
}

static void keep_pace(int64_t *due_ns, int64_t interval_ns)
{
	*due_ns += interval_ns;
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
			&(struct timespec){ *due_ns / NS_PER_S, *due_ns % NS_PER_S }, NULL);
}

/* @parcagpu is NULL for a job that reports no kernels. */
static void serve(int socket, const char *parcagpu)
{
	/* With no kernel to launch these return at once. The first has the most arguments. */
	int (*launch)(void *, int, int, int, int, int, int, int, void *, void *, void *) =
		find(driver_path, "cuLaunchKernel");
	int (*replay)(const void *, void *) = find(driver_path, "cuGraphLaunch");
	void (*report)(const void *, uint32_t) =
		parcagpu ? find(parcagpu, "sim_report_kernels") : NULL;
	const char *const kernel[] = { "a_kernel", NULL };

	for (char work; read(socket, &work, 1) == 1;) {
		int64_t cpu_ns = -clock_read_ns(CLOCK_THREAD_CPUTIME_ID),
			due_ns = clock_monotonic_ns();

		for (int i = 0; work == WORK_LAUNCHES && i < CALLS; i++)
			launch(NULL, 80, 1, 1, 256, 1, 1, 0, NULL, NULL, NULL);
		for (int i = 0; work == WORK_GRAPHS && i < CALLS; i++)
			replay(NULL, NULL);
		for (int i = 1; work == WORK_PACED_GRAPHS && i <= PACED_SECONDS * PACED_CALLS_PER_S;
		     i++) {
			replay(NULL, NULL);
			if (i % PACED_CALLS_BURST == 0)
				keep_pace(&due_ns,
					  NS_PER_S * PACED_CALLS_BURST / PACED_CALLS_PER_S);
		}
		if (report && work == WORK_KERNELS)
			report(kernel, KERNELS);
		for (int i = 0;
		     report && work == WORK_PACED_KERNELS && i < PACED_SECONDS * PACED_PER_S;
		     i += PACED_BURST) {
			report(kernel, PACED_BURST);
			keep_pace(&due_ns, NS_PER_S * PACED_BURST / PACED_PER_S);
		}
		cpu_ns += clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
		check(write(socket, &cpu_ns, sizeof(cpu_ns)) > 0, "cannot answer");
	}
}

static uint64_t events_of(enum work work)
{
	return work == WORK_KERNELS ? KERNELS : CALLS;
}

static double run(const struct job *job, enum work work)
{
	struct pollfd waits[] = { { job->socket, POLLIN, 0 },
				  { job->tracer ? tracer_wait_fd(job->tracer) : -1, POLLIN, 0 } };
	int64_t cpu_ns = 0;

	check(write(job->socket, &(char){ (char)work }, 1) == 1, "cannot ask the child");
	while (!waits->revents) {
		poll(waits, ARRAY_SIZE(waits),
		     job->tracer ? tracer_drain_interval_ms(job->tracer) : -1);
		if (job->tracer)
			tracer_drain(job->tracer);
	}
	check(read(job->socket, &cpu_ns, sizeof(cpu_ns)) > 0, "the child has failed");
	return (double)cpu_ns / (double)events_of(work);
}

static struct job start(const char *parcagpu)
{
	int ends[2];

	check(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "cannot make a socket");

	struct job job = { .pid = fork(), .socket = ends[0] };

	check(job.pid >= 0, "cannot fork");
	if (!job.pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		serve(ends[1], parcagpu);
		_exit(0);
	}
	close(ends[1]);
	run(&job, WORK_LAUNCHES);
	return job;
}

/* Return: how many events the tracer has counted since the last visit. */
static uint64_t visit(const struct job *job)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(ARENA_BYTES);
	struct sample sample = { 0 };
	uint64_t count = 0;

	tracer_visit(job->tracer, &(struct tracer_visit){ .pid = job->pid }, &arena, &sample);
	check(!sample.gap_count, sample.gap_count ? sample.gaps->what : "");
	for (uint32_t i = 0; sample.gpu_trace && i < sample.gpu_trace->tally_count; i++)
		count += sample.gpu_trace->tallies[i].count;
	return count;
}

static struct job start_probed(const char *parcagpu, struct gpu_request request)
{
	struct job job = start(parcagpu);
	struct error err = { 0 };

	request.lease_ms = GPU_LEASE_MAX_MS;
	check(tracer_create(&request, &err, &job.tracer) == 0, err.message);
	visit(&job);
	return job;
}

static struct job start_traced(const char *parcagpu, enum gpu_event event, bool with_stacks)
{
	return start_probed(parcagpu, (struct gpu_request){ .events = 1U << event,
							    .with_stacks = with_stacks });
}

static struct job start_with_empty_probe(const struct bpf_program *program, struct uprobes *uprobes)
{
	_cleanup_(module_cache_destroyp) struct module_cache *modules = NULL;
	_cleanup_(target_destroyp) struct target *target = NULL;
	struct job job = start(NULL);
	const struct mappings *mappings;
	struct loaded_module driver;
	struct extent symbol;

	check(!target_create(job.pid, 0, NULL, &target) && !module_cache_create(NULL, &modules) &&
		      !target_mappings(target, &mappings) &&
		      !module_load_named(modules, target, "libcuda.so", &driver) &&
		      !module_find_symbol(&driver, "cuLaunchKernel", SYMBOL_FUNCTION, &symbol),
	      "cannot find cuLaunchKernel");

	const struct mapping *code = mappings_find(mappings, symbol.address);
	struct uprobe_places places = { { symbol.address - code->start + code->offset },
					.count = 1 };
	_cleanup_(closep) int fd = target_open_mapping(target, code);

	check(!uprobes_attach(uprobes, program, job.pid, fd, &places),
	      "cannot attach the empty probe");
	return job;
}

/* The jobs take turns, so that a busy moment does not fall on one alone. The first has no probe. */
static void measure(struct job *jobs, size_t count, enum work work, double *ret_ns)
{
	for (int round = 0; round < ROUNDS; round++) {
		for (size_t i = 0; i < count; i++) {
			ret_ns[i] = fmin(run(&jobs[i], work), round ? ret_ns[i] : INFINITY);
			check(!jobs[i].tracer || work == WORK_GRAPHS ||
				      visit(&jobs[i]) == events_of(work),
			      "events were lost, so their cost was not measured");
		}
	}
	for (size_t i = count; i-- > 0;)
		ret_ns[i] -= ret_ns[0];
}

static void stop(struct job *jobs, size_t count)
{
	for_each_item(job, jobs, count) {
		kill(job->pid, SIGKILL);
		waitpid(job->pid, NULL, 0);
		close(job->socket);
		tracer_destroy(job->tracer);
	}
}

static void compare_calls(const char *empty_object)
{
	_cleanup_(uprobes_deinit) struct uprobes uprobes = { 0 };
	struct bpf_object *object = bpf_object__open_file(empty_object, NULL);

	check(object, empty_object);

	struct bpf_program *empty = bpf_object__next_program(object, NULL);

	uprobes_prefer_multi(empty);
	check(!bpf_object__load(object), "cannot load BPF; run as root");

	struct job jobs[] = {
		start(NULL),
		start_with_empty_probe(empty, &uprobes),
		start_traced(NULL, GPU_EVENT_LAUNCH, false),
		start_traced(NULL, GPU_EVENT_LAUNCH, true),
	};
	double ns[ARRAY_SIZE(jobs)];

	measure(jobs, ARRAY_SIZE(jobs), WORK_LAUNCHES, ns);
	printf("for each cuLaunchKernel of %s\n",
	       *driver_path == '/' ? "the real driver" : "the simulated driver");
	printf("  an empty uprobe                 %6.0f ns\n", ns[1]);
	printf("  hangdx, timed, no stack         %6.0f ns  %.2f times that\n", ns[2],
	       ns[2] / ns[1]);
	printf("  hangdx, with a shallow stack    %6.0f ns\n", ns[3]);
	stop(jobs, ARRAY_SIZE(jobs));
	bpf_object__close(object);
}

/* Return: the share of a CPU that reading the events took, in percent. */
static double run_paced(const struct job *job, enum work work)
{
	int64_t cpu_ns = -clock_read_ns(CLOCK_PROCESS_CPUTIME_ID), wall_ns = -clock_monotonic_ns();

	run(job, work);
	wall_ns += clock_monotonic_ns();
	cpu_ns += clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
	check(wall_ns < PACED_SECONDS * NS_PER_S * 11 / 10, "the child could not keep its pace");
	return 100.0 * (double)cpu_ns / (double)wall_ns;
}

static double peak_memory_mb(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return (double)usage.ru_maxrss / 1024;
}

/* It has to come first, for the peak of memory to be its own. */
static void measure_standing(void)
{
	double before_mb = peak_memory_mb();
	struct job jobs[] = { start(NULL), start_probed(NULL, gpu_request_standing(0)) };
	double ns[ARRAY_SIZE(jobs)];

	measure(jobs, ARRAY_SIZE(jobs), WORK_GRAPHS, ns);
	printf("a watch's standing probes\n");
	printf("  for each call                   %6.0f ns\n", ns[1]);
	printf("  at %d calls a second, the reader used %.2f%% of a CPU, and %.0f MB\n",
	       PACED_CALLS_PER_S, run_paced(&jobs[1], WORK_PACED_GRAPHS),
	       peak_memory_mb() - before_mb);
	stop(jobs, ARRAY_SIZE(jobs));
}

static void compare_timings(void)
{
	struct job jobs[] = {
		start("libparcagpucupti.so"),
		start_traced("old/libparcagpucupti.so", GPU_EVENT_KERNEL, false),
		start_traced("libparcagpucupti.so", GPU_EVENT_KERNEL, false),
	};
	double ns[ARRAY_SIZE(jobs)];

	measure(jobs, ARRAY_SIZE(jobs), WORK_KERNELS, ns);
	printf("for each kernel's time\n");
	printf("  one record a probe              %6.0f ns\n", ns[1]);
	printf("  in batches                      %6.0f ns  %.1f times cheaper\n", ns[2],
	       ns[1] / ns[2]);

	double percent = run_paced(&jobs[2], WORK_PACED_KERNELS);

	printf("  at %d kernels a second, %" PRId64 " were lost; the reader used %.1f%% of a CPU\n",
	       PACED_PER_S, (int64_t)PACED_SECONDS * PACED_PER_S - (int64_t)visit(&jobs[2]),
	       percent);
	stop(jobs, ARRAY_SIZE(jobs));
}

int main(int argc, char **argv)
{
	const char *real_driver = getenv("REAL_LIBCUDA");

	check(argc == 3, "give the folder of the simulated device, and empty.bpf.o");
	check(!real_driver || *real_driver == '/', "REAL_LIBCUDA must be an absolute path");
	device_folder = argv[1];
	measure_standing();
	compare_timings();
	compare_calls(argv[2]);
	if (real_driver) {
		driver_path = real_driver;
		compare_calls(argv[2]);
	}
	return 0;
}
