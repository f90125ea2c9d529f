/*
 * The members of NCCL's structs that are read, as members_find() names them. scripts/nccl_layout.py
 * reads this list too. A row has the constant after NCCL_, the part that it belongs to, its size or
 * 0 for any, and its names from the newest release to the oldest. A part is used only if all its
 * members are found. The members of one struct stand together, for nccl_read_members().
 */
/* clang-format off */
MEMBER(HASH, COUNTS, 8, "ncclComm.commHash")
MEMBER(RANK, COUNTS, 4, "ncclComm.rank")
MEMBER(SIZE, COUNTS, 4, "ncclComm.nRanks")
MEMBER(LAUNCHED, COUNTS, 40, "ncclComm.seqNumber")
MEMBER(KERNELS, COUNTS, 8, "ncclComm.opCount")
MEMBER(GRAPHS, COUNTS, 4, "ncclComm.localPersistentRefs", "ncclComm.persistentRefs")
MEMBER(BUS_ID, COUNTS, 8, "ncclComm.busId")
MEMBER(ERROR, COUNTS, 4, "ncclComm.asyncResult")
MEMBER(END_MAGIC, LINKS, 8, "ncclComm.endMagic")
MEMBER(SHARED, LINKS, 8, "ncclComm.sharedRes")
MEMBER(PROGRESS_BLOCK, PROGRESS, 8, "ncclComm.hostCountersBlock")

MEMBER(COUNTERS_FINISHED, PROGRESS, 0, "init.cc:ncclProgressCountersBlock.completedWorkCount")
MEMBER(COUNTERS_ACTIVE, PROGRESS, 0, "init.cc:ncclProgressCountersBlock.collOpActive")

MEMBER(SHARED_OWNER, LINKS, 8, "init.cc:ncclSharedResources.owner")
MEMBER(SHARED_PEERS, LINKS, 0, "init.cc:ncclSharedResources.peers")
MEMBER(SHARED_COLLECTIVES, LINKS, 8, "init.cc:ncclSharedResources.collOpCount")
MEMBER(SHARED_PROXY, LINKS, 8, "init.cc:ncclSharedResources.proxyState")

MEMBER(PROXY_NETWORK, LINKS, 8, "proxy.cc:ncclProxyState.ncclNet")
MEMBER(PROXY_ABORT_FLAG, LINKS, 8, "proxy.cc:ncclProxyState.abortFlag")
MEMBER(PROXY_ERROR, LINKS, 4, "proxy.cc:ncclProxyState.asyncResult")
MEMBER(PROXY_LISTS, LINKS, 0, "proxy.cc:ncclProxyState.progressState")

MEMBER(LIST_ACTIVE, LINKS, 8, "proxy.cc:ncclProxyProgressState.active")
MEMBER(LIST_FREE, LINKS, 8, "proxy.cc:ncclProxyProgressState.pool")

MEMBER(WORK_PARTS, LINKS, 0, "proxy.cc:ncclProxyArgs.subs")
MEMBER(WORK_PART_COUNT, LINKS, 4, "proxy.cc:ncclProxyArgs.nsubs")
MEMBER(WORK_NUMBER, LINKS, 8, "proxy.cc:ncclProxyArgs.opCount")
MEMBER(WORK_SLICE, LINKS, 4, "proxy.cc:ncclProxyArgs.sliceSteps")
MEMBER(WORK_PATTERN, LINKS, 1, "proxy.cc:ncclProxyArgs.pattern")
MEMBER(WORK_KIND, LINKS, 1, "proxy.cc:ncclProxyArgs.coll")
MEMBER(WORK_PROTOCOL, LINKS, 1, "proxy.cc:ncclProxyArgs.protocol")
MEMBER(WORK_STATE, LINKS, 4, "proxy.cc:ncclProxyArgs.state")
MEMBER(WORK_NEXT, LINKS, 8, "proxy.cc:ncclProxyArgs.next")

MEMBER(PART, LINKS, 0, "proxy.cc:ncclProxySubArgs")
MEMBER(PART_CONNECTION, LINKS, 8, "proxy.cc:ncclProxySubArgs.connection")
MEMBER(PART_STEPS, LINKS, 4, "proxy.cc:ncclProxySubArgs.nsteps")
MEMBER(PART_BASE, LINKS, 8, "proxy.cc:ncclProxySubArgs.base")
MEMBER(PART_POSTED, LINKS, 8, "proxy.cc:ncclProxySubArgs.posted")
MEMBER(PART_RECEIVED, LINKS, 8, "proxy.cc:ncclProxySubArgs.received")
MEMBER(PART_TRANSMITTED, LINKS, 8, "proxy.cc:ncclProxySubArgs.transmitted")
MEMBER(PART_DONE, LINKS, 8, "proxy.cc:ncclProxySubArgs.done")

MEMBER(CONNECTION_SENDS, LINKS, 4, "proxy.cc:ncclProxyConnection.send")
MEMBER(CONNECTION_TRANSPORT, LINKS, 4, "proxy.cc:ncclProxyConnection.transport")
MEMBER(CONNECTION_END, LINKS, 8, "proxy.cc:ncclProxyConnection.transportResources")

MEMBER(SENDER_RANK, LINKS, 4, "net.cc:sendNetResources.tpRank")
MEMBER(SENDER_PEER, LINKS, 4, "net.cc:sendNetResources.tpRemoteRank")
MEMBER(SENDER_ADAPTER, LINKS, 4, "net.cc:sendNetResources.netDev")
MEMBER(SENDER_CHANNEL, LINKS, 4, "net.cc:sendNetResources.channelId")
MEMBER(SENDER_INDEX, LINKS, 4, "net.cc:sendNetResources.connIndex")
MEMBER(SENDER_MAILBOX, LINKS, 8, "net.cc:sendNetResources.recvMem")
MEMBER(SENDER_BUFFERS, LINKS, 24, "net.cc:sendNetResources.buffers")
MEMBER(SENDER_BUFFER_SIZES, LINKS, 0, "net.cc:sendNetResources.buffSizes")
MEMBER(SENDER_STEP, LINKS, 8, "net.cc:sendNetResources.step")

/* The first five are in the order of the sender's. */
MEMBER(RECEIVER_RANK, LINKS, 4, "net.cc:recvNetResources.tpRank")
MEMBER(RECEIVER_PEER, LINKS, 4, "net.cc:recvNetResources.tpRemoteRank")
MEMBER(RECEIVER_ADAPTER, LINKS, 4, "net.cc:recvNetResources.netDev")
MEMBER(RECEIVER_CHANNEL, LINKS, 4, "net.cc:recvNetResources.channelId")
MEMBER(RECEIVER_INDEX, LINKS, 4, "net.cc:recvNetResources.connIndex")
MEMBER(RECEIVER_QUEUE, LINKS, 8, "net.cc:recvNetResources.netRecvComm")

MEMBER(MAILBOX_TAIL, LINKS, 8, "net.cc:ncclRecvMem.tail")
MEMBER(MAILBOX_SLOTS, LINKS, 0, "net.cc:ncclRecvMem.connFifo")
MEMBER(SLOT_SIZE, LINKS, 8, "net.cc:ncclConnFifo.size")

MEMBER(PEER, LINKS, 0, "net.cc:ncclChannelPeer")
MEMBER(PEER_SENDERS, LINKS, 0, "net.cc:ncclChannelPeer.send")
MEMBER(CONNECTOR_IS_CONNECTED, LINKS, 4, "net.cc:ncclConnector.connected")
MEMBER(CONNECTOR_PROXY, LINKS, 0, "net.cc:ncclConnector.proxyConn")
MEMBER(PROXY_IS_OWN, LINKS, 4, "net.cc:ncclProxyConnector.sameProcess")
MEMBER(PROXY_CONNECTION, LINKS, 8, "net.cc:ncclProxyConnector.connection")

MEMBER(SOCKET_ADAPTER, SOCKET_NAMES, 0, "net_socket:ncclNetSocketDev")
MEMBER(SOCKET_ADAPTER_NAME, SOCKET_NAMES, 0, "net_socket:ncclNetSocketDev.devName")
MEMBER(VERBS_ADAPTER, VERBS_NAMES, 0, "net_ib:ncclIbMergedDev")
MEMBER(VERBS_ADAPTER_NAME, VERBS_NAMES, 0, "net_ib:ncclIbMergedDev.devName")
/* clang-format on */
