// The flame graph of the folded export, with the outermost level at the top and the widest child first.

const FLAME_ROW_HEIGHT = 18;
const MOST_FLAME_ROWS = 400;

function flameTree(rows) {
  const nodes = [{ name: "all", ownNs: 0, depth: 0 }];
  for (const [parent, name, ownNs] of rows)
    nodes.push({ name, ownNs, parent: nodes[parent], depth: nodes[parent].depth + 1 });
  for (const node of nodes) Object.assign(node, { ns: node.ownNs, children: [], hue: hueOf(node.name) });
  for (const node of nodes.slice(1).reverse()) {
    node.parent.ns += node.ns;
    node.parent.children.push(node);
  }
  for (const node of nodes) node.children.sort((a, b) => b.ns - a.ns);
  return nodes[0];
}

/** { node, x, width } for the focus, all above it, and whatever below it is wide enough to see. */
function flameBoxes(focus, fullWidth) {
  const boxes = [{ node: focus, x: 0, width: fullWidth }];
  for (const box of boxes) {
    let x = box.x;
    for (const node of box.node.depth < MOST_FLAME_ROWS ? box.node.children : []) {
      const width = (fullWidth * node.ns) / focus.ns;
      if (width < 0.25) break;
      boxes.push({ node, x, width });
      x += width;
    }
  }
  for (let node = focus.parent; node; node = node.parent) boxes.push({ node, x: 0, width: fullWidth });
  return boxes;
}

function showFlames(flames) {
  const shown = flames.filter((flame) => flame.nodes.length);
  if (!shown.length) return;
  const { section, toolbar } = addSection("flame", "Flame graph");
  const [canvas, status] = [h("canvas", { ariaLabel: "Flame graph" }), h("output")];
  let [root, focus, boxes, wanted] = [null, null, [], ""];
  const redraw = keepDrawn(canvas, () => {
    boxes = flameBoxes(focus, canvas.clientWidth);
    const depth = boxes.reduce((most, box) => Math.max(most, box.node.depth), 0);
    const context = freshContext(canvas, (depth + 1) * FLAME_ROW_HEIGHT);
    for (const { node, x, width } of boxes) {
      const y = node.depth * FLAME_ROW_HEIGHT;
      context.globalAlpha = node.name.toLowerCase().includes(wanted) ? (node.depth < focus.depth ? 0.55 : 1) : 0.2;
      context.fillStyle = node.parent ? theme.fills.get(node.hue) : theme.line;
      context.fillRect(x, y, width > 2 ? width - 1 : width, FLAME_ROW_HEIGHT - 1);
      context.fillStyle = theme.text;
      writeWithin(
        context,
        `${boxLabel(node.name)}${width > 160 ? `  ${duration(node.ns)}` : ""}`,
        x + 4,
        y + FLAME_ROW_HEIGHT / 2,
        width - 8,
      );
    }
    status.value = `${shortened(focus.name, 60)}: ${duration(focus.ns)}`;
  });
  const under = ({ offsetX, offsetY }) =>
    boxes.find(
      ({ node, x, width }) =>
        node.depth === Math.floor(offsetY / FLAME_ROW_HEIGHT) && offsetX >= x && offsetX < x + width,
    )?.node;
  canvas.onclick = (pointer) => {
    focus = under(pointer) ?? focus;
    redraw();
  };
  canvas.onpointermove = (pointer) => {
    const node = under(pointer);
    if (!node) return hideTip();
    const share = (ns) => ns > 0 && `${duration(ns)}, ${percent(ns / root.ns)} of all`;
    showTip(pointer, node.name, [
      ["Total", share(node.ns)],
      ["Self", node.children.length && share(node.ownNs)],
    ]);
  };
  canvas.onpointerleave = hideTip;
  const tabs = choices(
    shown.map((flame) => flame.title),
    (position) => {
      root = focus = flameTree(shown[position].nodes);
      redraw();
    },
  );
  toolbar.append(
    tabs,
    status,
    searchBox("Highlight", (text) => {
      wanted = text;
      redraw();
    }),
  );
  section.append(
    h("div", { className: "scroller" }, canvas),
    h("p", { className: "hint" }, "Click a box to widen it, and one above it to go back."),
  );
}
