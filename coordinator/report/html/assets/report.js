// SPDX-License-Identifier: MIT
// A whole report, from the view that view.c makes.

function renderJob(model) {
  const panel = new RankPanel(model);
  const grid = model.size > 0 ? new RankGrid(model) : null;
  model.open = (rank) => {
    grid.reveal(rank);
    panel.open(rank);
  };
  return [
    h("div.summary", renderFindings(model), grid && renderGraph(model)),
    renderSummary(model),
    renderUnseen(model),
    grid?.render(),
    panel.element,
  ];
}

/** Replace what is in `root`. `wholeRank(rank)`, if given, makes a link to all of a rank. */
function renderReport(root, view, wholeRank) {
  const model = Object.assign(new Model(view), { wholeRank });
  fill(
    root,
    renderHeading(model),
    model.verdict ? renderJob(model) : [renderUnseen(model), renderProcesses(model, model.dumped)],
    model.flame && new FlameGraph(model).render(),
    model.verdict && [renderLineups(model), renderGpu(model)],
    h("footer.hint", `hangdx ${model.version}`),
  );
  if (model.verdict && model.openRank !== null) model.open(model.openRank);
}
