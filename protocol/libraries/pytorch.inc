// SPDX-License-Identifier: MIT
/* PyTorch. Its backends for Gloo and NCCL are with those libraries. */
#define C10D "torch/distributed/distributed_c10d.py"

CALL(C10D, "all_reduce* all_gather* all_to_all* barrier broadcast* gather gather_object "
	   "monitored_barrier reduce reduce_scatter* scatter scatter_object_list",
     CALL_COLLECTIVE, NULL)
CALL(C10D, "send send_object_list isend", CALL_SEND, NULL)
CALL(C10D, "recv recv_object_list irecv", CALL_RECV, NULL)
CALL(C10D, "batch_isend_irecv", CALL_TRANSFER, NULL)
CALL(C10D, "init_process_group new_group new_subgroups* split_group", CALL_RENDEZVOUS, NULL)
CALL(C10D, "destroy_process_group", CALL_TEARDOWN, NULL)
CALL("torch/distributed/utils.py", "_verify_param_shape_across_processes", CALL_COLLECTIVE,
     "all_gather")
CALL("torch/distributed/utils.py", "_sync_params_and_buffers", CALL_COLLECTIVE, "broadcast")
CALL("torch/cuda/", "synchronize", CALL_GPU, "CUDA wait")
CALL(NATIVE, "at::native::_local_scalar_dense_cuda", CALL_GPU, "CUDA wait")
CALL(NATIVE, "c10d::Reducer::finalize_backward", CALL_COLLECTIVE, "all_reduce")
CALL(NATIVE, "c10d::broadcast_coalesced c10d::Reducer::sync_bucket_indices", CALL_COLLECTIVE,
     "broadcast")
CALL(NATIVE, "c10d::Work::wait c10d::wait_tensor torch::jit::PythonFutureWrapper::wait", CALL_WORK,
     "wait")
CALL(NATIVE, "c10d::TCPStore::doWait c10d::TCPStore::wait c10d::TCPStore::get "
	     "c10d::FileStore::wait c10d::FileStore::get", CALL_STORE, "store wait")
CALL(NATIVE, "c10d::TCPStore::TCPStore c10d::TCPStore::waitForWorkers", CALL_RENDEZVOUS,
     "rendezvous")

MARK("torch/utils/data/dataloader.py", "_try_get_data _get_data", MARK_LOADER_WAIT)
MARK("torch/utils/data/_utils/", "_worker_loop _pin_memory_loop", MARK_LOADER_IDLE)
MARK("torch/utils/data/_utils/fetch.py", "fetch", MARK_LOADER_WORK)
MARK("torch/autograd/", "backward grad _engine_run_backward", MARK_BACKWARD)
MARK(NATIVE, "torch::autograd::Engine::execute", MARK_BACKWARD)
MARK(NATIVE, "torch::autograd::Engine::evaluate_function", MARK_BACKWARD_WORK)
MARK("torch/nn/modules/module.py", "_call_impl", MARK_FORWARD)
MARK("torch/serialization.py", "save", MARK_SAVING)
MARK("torch/distributed/checkpoint/state_dict_saver.py", "*", MARK_SAVING)
MARK("torch/serialization.py", "load", MARK_LOADING)
MARK("torch/distributed/checkpoint/state_dict_loader.py", "*", MARK_LOADING)
MARK("torch/_inductor/compile_fx.py", "*", MARK_COMPILE)
MARK("torch/_inductor/async_compile.py", "*", MARK_COMPILE)
MARK("torch/_inductor/codecache.py", "*", MARK_COMPILE)
MARK("torch/_dynamo/convert_frame.py", "*", MARK_COMPILE)
MARK("torch/utils/cpp_extension.py", "*", MARK_COMPILE)

/* `dst` and `src` are global ranks. */
NAMES(NAME_DESTINATION_ARGUMENT, "dst")
NAMES(NAME_SOURCE_ARGUMENT, "src")
NAMES(NAME_TAG_ARGUMENT, "tag")
NAMES(NAME_ROOT_ARGUMENT, "src dst")
NAMES(NAME_EQUAL_SIZE_COLLECTIVE, "all_reduce allreduce_coalesced broadcast reduce "
      "_all_gather_base all_gather_into_tensor_coalesced _reduce_scatter_base "
      "reduce_scatter_tensor_coalesced")
NAMES(NAME_NATIVE_EXCEPTION, "RuntimeError*")
NAMES(NAME_FAILED_WAIT_MESSAGE, "*/gloo/* *NCCL*")
NAMES(NAME_TIMEOUT_EXCEPTION, "*DistBackendError* *DistNetworkError* *DistStoreError*")
NAMES(NAME_TIMEOUT_EXCEPTION, "*DistError* *RendezvousTimeoutError* *RendezvousConnectionError*")
NAMES(NAME_TIMEOUT_EXCEPTION, "*CheckpointException* *HorovodInternalError*")
NAMES(NAME_SIGNAL_EXCEPTION, "*SignalException*")
NAMES(NAME_LAUNCHER_EXCEPTION, "*ChildFailedError* *ProcessRaisedException* *ProcessExitedException*")
NAMES(NAME_PEER_ERROR_TEXT, "gloo|Gloo|NCCL|nccl|Timed out|timed out|Socket Timeout|by peer|"
			    "Broken pipe|monitoredBarrier|Application timeout|peer GPU|NVLink error|"
			    "Detected mismatch between collectives|has inconsistent 0 params")
NAMES(NAME_OWN_ERROR_TEXT, "CUDA error: |unhandled cuda error|out of memory|Tensors must be")
NAMES(NAME_SIGNAL_ERROR_TEXT, "killed by signal: Terminated|killed by signal: Aborted|"
			      "killed by signal: Interrupt")
NAMES(NAME_KNOWN_PACKAGE, "torch torchvision transformers accelerate lightning pytorch_lightning "
			  "deepspeed megatron horovod ray vllm sglang jax datasets numpy tqdm wandb")
NAMES(NAME_WRAPPER_FUNCTION, "_call_impl")
NAMES(NAME_BACKWARD_THREAD, "*autograd*")
NAMES(NAME_PYTORCH_OBJECT, "libtorch_c*")
NAMES(NAME_FRAMEWORK_OBJECT, "libtorch* libc10* libgomp* libomp* libiomp* lib*openblas* libuv.*")
NAMES(NAME_COMMUNICATION_FILE, "*/" C10D "*")
NAMES(NAME_POSTING_CALL, "isend irecv")
NAMES(NAME_FRAMEWORK_FILE, "*-packages/torch/*")
/* A build from source lies anywhere, and a user's own folder may be called torch too. */
NAMES(NAME_FRAMEWORK_FILE, "*/torch/distributed/* */torch/nn/* */torch/autograd/* */torch/utils/* "
			   "*/torch/cuda/* */torch/optim/* */torch/multiprocessing/* */torch/_*")

#undef C10D
