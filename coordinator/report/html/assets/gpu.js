// SPDX-License-Identifier: MIT
// The times of GPU kernels and calls, where probes captured them.

const GPU_ROWS_OPEN = 10;

function bar(share, text) {
  const length = h("span", { style: { width: `${Math.min(100, 100 * share)}%` } });
  return h("td.number", h("div.bar", length), text);
}

function gpuTable(model, title, rows) {
  const draw = (part) =>
    table(
      [title, "From", "Count", "Total", "Median", "Longest"],
      part.map((row) => {
        const frame = model.frames[row.frame];
        return h(
          "tr",
          h("td.code.long", row.name),
          h("td.code", { title: frame?.path }, frame?.place),
          h("td.number", row.count.toLocaleString("en-US")),
          row.total ? bar(row.ns / (rows[0].ns || 1), row.total) : h("td.hint", "not timed"),
          h("td.number", row.median),
          h("td.number", row.longest),
        );
      }),
    );
  const rest = rows.slice(GPU_ROWS_OPEN);
  return [
    rows.length > 0 && draw(rows.slice(0, GPU_ROWS_OPEN)),
    rest.length > 0 && h("details", h("summary", `${rest.length} more`), draw(rest)),
  ];
}

function renderGpu(model) {
  const { gpu } = model;
  if (!gpu) return null;
  const percent = (value) => bar(value / 100, `${value.toFixed(0)}%`);
  const ranks = gpu.ranks.map(({ rank, compute, nccl }) => {
    const link = h("button.link", { onclick: () => model.open(rank) }, `rank ${rank}`);
    return h("tr", h("td", link), percent(compute), percent(nccl));
  });
  const dropped = gpu.dropped ? ` Not counted: ${counted(gpu.dropped, "event")}.` : "";
  return section(
    "gpu",
    "GPU times",
    `Summed over ${counted(gpu.processes, "rank")} and ${gpu.traced}.${dropped}`,
    gpu.straggler && h("p.next", gpu.straggler),
    gpuTable(
      model,
      "Kernel",
      gpu.rows.filter(({ kernel }) => kernel),
    ),
    gpuTable(
      model,
      "Call",
      gpu.rows.filter(({ kernel }) => !kernel),
    ),
    ranks.length > 0 && table(["Busiest ranks", "In compute kernels", "In NCCL’s kernels"], ranks),
  );
}
