// SPDX-License-Identifier: MIT
// The tables of the live page: jobs, hosts and what has been captured.

const LIST_ROWS = 25; // until more are asked for
const TIMELINE_LOOKS = {
  hung: ["culprit", "✕"],
  slow: ["suspect", "~"],
  healthy: ["tint2", "✓"],
  unknown: ["tint0", "·"],
};

function jobLink(job) {
  return h("a", { href: `#/job/${encodeURIComponent(job.name)}` }, job.id || job.name);
}

function timeText(time) {
  return `${time.slice(0, 10)} ${time.slice(11, 19)}`;
}

/** A table that draws only its first rows, until more are asked for. */
function longTable(headings, items, cells) {
  const list = h("div.list");
  const draw = (count) => {
    const rows = items.slice(0, count).map((item) => h("tr", cells(item)));
    const more = h("button", { onclick: () => draw(4 * count) }, "Show more");
    const rest = h("p", more, h("span.hint", ` ${count} of ${items.length} are shown`));
    list.classList.toggle("grown", count > LIST_ROWS);
    fill(list, table(headings, rows), items.length > count && rest);
  };
  draw(LIST_ROWS);
  return list;
}

function entryKind({ kind, state }) {
  return kind === "incident" ? `incident, ${state}` : kind;
}

/** A sample is one instant, which seldom allows a verdict; that is no cause for alarm. */
function isGlimpse(entry) {
  return (
    entry.kind === "sample" && entry.trigger === "schedule" && entry.verdict.status === "unknown"
  );
}

function entryText(entry) {
  if (!isGlimpse(entry)) return entry.verdict.summary;
  const { awaited, ranks_seen: seen, job } = entry;
  const waits = awaited.length ? `; others wait for ${new Ranks(awaited.join())}` : "";
  return `${seen} of ${counted(job.world_size, "rank")} seen${waits}`;
}

function entryTable(entries, withJob) {
  const headings = ["Time (UTC)", withJob && "Job", "Kind", "Verdict", "What was seen"];
  return longTable(headings.filter(Boolean), entries, (entry) => [
    h("td.brief", h("a", { href: `#/capture/${entry.id}` }, timeText(entry.time))),
    withJob && h("td.job", jobLink(entry.job)),
    h("td.brief", entryKind(entry)),
    h("td", isGlimpse(entry) ? "–" : statusBadge(entry.verdict.status)),
    h("td", entryText(entry)),
  ]);
}

function timeline(entries) {
  const ticks = [...entries].reverse().map((entry) => {
    const [look, mark] = TIMELINE_LOOKS[entry.verdict.status] ?? TIMELINE_LOOKS.unknown;
    const title = `${timeText(entry.time)} ${entryKind(entry)}: ${entryText(entry)}`;
    // The table below has the same links, for the keyboard.
    return h(`a.chip.${look}`, { href: `#/capture/${entry.id}`, title, tabindex: -1 }, mark);
  });
  const span = `${timeText(entries.at(-1).time)} to ${timeText(entries[0].time)} UTC`;
  return [
    h("div.timeline", { "aria-hidden": true }, ticks),
    h("p.hint", `${span}: ✓ healthy, ~ slow, ✕ hung, · no verdict`),
  ];
}

function ranksAlive(job) {
  const alive = new Ranks(job.ranks);
  // A very long list of ranges is cut short, and then ends in a count.
  const more = Number(job.ranks.match(/\+(\d+) more$/)?.[1] ?? 0);
  const count = more ? new Ranks(alive.parts.slice(0, -1).join()).size + more : alive.size;
  return !job.world_size || count === job.world_size ? `${count}` : `${count} of ${job.world_size}`;
}

function jobTable(jobs, incidents, snapshotButton) {
  const open = new Map(incidents.filter(isOpen).map((entry) => [entry.job.name, entry]));
  const sorted = [...jobs].sort((a, b) => open.has(b.name) - open.has(a.name));
  return longTable(["Job", "Program", "User ID", "Ranks", "Hosts", ""], sorted, (job) => [
    h(
      "td",
      jobLink(job),
      " ",
      open.has(job.name) && statusBadge(open.get(job.name).verdict.status),
    ),
    h("td.code", { title: job.program }, job.program.split("/").at(-1)),
    h("td", `${job.uid}`),
    h("td.brief", ranksAlive(job)),
    h("td", job.first_host, job.host_count > 1 && ` and ${job.host_count - 1} more`),
    h("td.brief", snapshotButton(job)),
  ]);
}

function isOpen(entry) {
  return entry.state === "open";
}

function nodeList(nodes) {
  const silent = nodes.filter((node) => !node.answers);
  const draw = (list) =>
    longTable(["Host", "Agent", "Version", "Clock offset"], list, (node) => [
      h("td", node.name),
      h("td", node.answers ? "answers" : h("strong", `silent: ${node.trouble}`)),
      h("td", node.version),
      h("td.brief", node.answers && `${(1000 * node.clock_offset_s).toFixed(1)} ms`),
    ]);
  return [
    h("p", `${nodes.length - silent.length} of ${counted(nodes.length, "host")} answering`),
    silent.length > 0 && draw(silent),
    nodes.length > 0 && h("details", h("summary", "All hosts"), draw(nodes)),
  ];
}

function offenderList(offenders) {
  const line = ({ host, gpu, incidents }) =>
    h("li", host, gpu && `, GPU ${gpu}`, `: blamed in ${counted(incidents, "incident")}`);
  return offenders.length > 0 && [h("h3", "Blamed repeatedly"), h("ul", offenders.map(line))];
}

function laggardList(laggards) {
  const line = ({ rank, host, awaited, samples }) =>
    h("p", `The others waited for rank ${rank} on ${host} in ${awaited} of ${samples} samples.`);
  return laggards.map(line);
}
