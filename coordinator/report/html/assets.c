// SPDX-License-Identifier: MIT
#include "coordinator/report/html/assets.h"

#define OWN(name) ASSET_FILE("coordinator/report/html/assets/" name)

ASSET_DEFINE(asset_report_style, OWN("base.css") OWN("report.css"));
/* clang-format off */
ASSET_DEFINE(asset_report_script,
	     OWN("dom.js") OWN("model.js") OWN("verdict.js") OWN("graph.js") OWN("grid.js")
	     OWN("map.js") OWN("flame.js") OWN("lineup.js") OWN("threads.js")
	     OWN("gpu.js") OWN("report.js"));
/* clang-format on */
ASSET_DEFINE(asset_file_script, OWN("file.js"));
