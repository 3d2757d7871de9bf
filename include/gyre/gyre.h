/* All of gyre but tls.h. base.h has the rules that hold for every call. */
#ifndef GYRE_GYRE_H
#define GYRE_GYRE_H

#include <gyre/address.h>
#include <gyre/bandwidth.h>
#include <gyre/base.h>
#include <gyre/broadcast.h>
#include <gyre/bytes.h>
#include <gyre/cache.h>
#include <gyre/conn.h>
#include <gyre/file.h>
#include <gyre/filter.h>
#include <gyre/group.h>
#include <gyre/handover.h>
#include <gyre/inspect.h>
#include <gyre/job.h>
#include <gyre/listener.h>
#include <gyre/loop.h>
#include <gyre/process.h>
#include <gyre/proxy.h>
#include <gyre/restart.h>
#include <gyre/signal.h>
#include <gyre/stats.h>
#include <gyre/task.h>
#include <gyre/timer.h>
#include <gyre/udp.h>
#include <gyre/version.h>
#include <gyre/watch.h>
#include <gyre/wheel.h>

#endif
