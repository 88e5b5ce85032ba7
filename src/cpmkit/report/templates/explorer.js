// An edge is its index into each column's codes, strongest first. Users' text is only ever text.
function explore(root, { columns, rule, alpha, nodes = [], views = [] }) {
  const ROWS_AT_ONCE = 100, PRINTED_UNASKED = 5000, RADIUS = 100, LONGEST_LABEL = 18;
  const $ = (selector) => root.querySelector(selector);
  const form = $("form"), body = $("tbody"), scroller = $(".scroll"), printAll = $(".print-all input");
  const column = Object.fromEntries(columns.map((each) => [each.key, each]));
  const everyEdge = column.sign.codes.map((_, edge) => edge);
  const text = (own, edge) => own.texts[own.codes[edge]];
  const value = (own, edge) => own.values[own.codes[edge]] ?? NaN;
  const ends = (edge) => [column.a.codes[edge], column.b.codes[edge]];
  const counted = (n) => n.toLocaleString("en");
  const plain = (words) => words.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  let picked = null, order = null, found = [];

  function make(tag, attributes = {}, ...children) {
    const drawn = ["svg", "g", "path", "circle", "text", "title"].includes(tag);
    const made = document.createElementNS(`http://www.w3.org/${drawn ? "2000/svg" : "1999/xhtml"}`, tag);
    for (const [name, setting] of Object.entries(attributes)) made.setAttribute(name, setting);
    made.append(...children);
    return made;
  }

  for (const node of nodes) {
    const place = node.xyz?.map((mm) => String(Math.round(mm)).replace("-", "−")).join(", ");
    node.details = [node.network, place && `MNI ${place}`].filter(Boolean).join(" · ");
    node.described = [node.name, node.details].filter(Boolean).join(" · ");
  }
  if (nodes.length) {
    column.a.texts = column.b.texts = nodes.map((node) => node.name);
    column.a.searched = column.b.searched = nodes.map((node) => plain(`${node.name} ${node.network}`));
  }
  if (column.feature) column.feature.searched = column.feature.texts.map(plain);

  const parts = [column.class, column.connectome].filter(Boolean);
  for (const { key, texts } of parts) form.elements[key].append(...texts.map((name) => new Option(name, name)));

  // Which edges

  function degrees(edges) {
    const degree = nodes.map(() => 0);
    for (const edge of edges) for (const node of ends(edge)) degree[node]++;
    return degree;
  }

  function filtered({ frequency, test, degree, ...chosen }) {
    const fixed = [...parts, column.sign].filter((own) => chosen[own.key]);
    const edges = everyEdge.filter((edge) => fixed.every((own) => text(own, edge) === chosen[own.key])
      && (!(frequency > 0) || value(column.frequency, edge) >= frequency / 100 - 1e-9)
      && (!test || value(column[test], edge) <= alpha));
    if (!(degree > 0)) return edges;
    const has = degrees(edges.filter((edge) => text(column.sign, edge) !== "no"));
    return edges.filter((edge) => ends(edge).some((node) => has[node] >= degree));
  }

  function matching(edges, word) {
    // A number or a lone letter is a whole word, or "L" and "1" would match nearly everything.
    const whole = /^(\d+|[a-z])$/.test(word);
    const fits = (name) => whole ? name.split(/[^\p{L}\d]+/u).includes(word) : name.includes(word);
    const hits = columns.filter((own) => own.searched).map((own) => [own.codes, own.searched.map(fits)]);
    return edges.filter((edge) => hits.some(([codes, hit]) => hit[codes[edge]]));
  }

  function sorted(edges) {
    if (!order) return edges;
    const { codes, texts, values } = column[order.key];
    const ranks = texts.map((_, code) => code);
    if (!values) {
      const { compare } = new Intl.Collator("en", { numeric: true });
      [...ranks].sort((a, b) => compare(texts[a], texts[b])).forEach((code, rank) => { ranks[code] = rank; });
    }
    const keys = ranks.map((rank, code) => values?.[code] === null ? texts.length : order.direction * rank);
    return [...edges].sort((a, b) => keys[codes[a]] - keys[codes[b]]);
  }

  // The table

  function cell(own, edge) {
    const shown = text(own, edge);
    if (own === column.a || own === column.b) {
      const node = own.codes[edge];
      return make("td", {}, make("button", { "data-node": node }, shown), make("small", {}, nodes[node].details));
    }
    const stands = own === column.p_fwer && value(own, edge) <= alpha;
    return make("td", own.values ? { class: "number" } : {}, stands ? make("b", {}, shown) : shown);
  }

  function listUpTo(nRows) {
    for (const edge of found.slice(body.childElementCount, nRows)) {
      body.append(make("tr", { "data-edge": edge }, ...columns.map((own) => cell(own, edge))));
    }
  }

  function relist() {
    body.replaceChildren();
    listUpTo(ROWS_AT_ONCE);
    scroller.scrollTop = 0;
  }

  for (const own of columns) {
    own.head = make("th", { scope: "col", class: own.values ? "number" : "" }, make("button", {}, own.title), make("span", {}, own.title));
    own.head.addEventListener("click", () => {
      order = { key: own.key, direction: order?.key === own.key ? -order.direction : 1 };
      update();
    });
    $("thead tr").append(own.head);
  }

  // The brain and the circle

  const onRim = (angle, scale = 1) => [scale * RADIUS * Math.sin(angle), -scale * RADIUS * Math.cos(angle)];

  function picture(attributes, backdrop, points, curve) {
    const [lines, pointed, dots, labels] = ["lines", "pointed", "dots", "labels"].map((name) => make("g", { class: name }));
    $(".views").append(make("svg", { role: "img", ...attributes }, ...backdrop, lines, pointed, dots, labels));
    const line = (edge, kind = text(column.sign, edge)) =>
      make("path", { class: `edge ${kind}`, d: curve(...ends(edge).map((node) => points[node])) });
    return { lines, pointed, dots, labels, points, line };
  }

  function brain({ name, axes: [across, up], sides, box: [left, top, width, height], strokes }) {
    const outline = strokes.map(([thickness, d]) => make("path", { d, "stroke-width": thickness }));
    const letters = sides.map((side, right) => make("text", { x: left + 2 + right * (width - 10), y: top + 10 }, side));
    const attributes = { class: name, viewBox: [left, top, width, height].join(" "), "aria-label": `The brain from the ${name}` };
    return picture(attributes, [...outline, ...letters], nodes.map(({ xyz }) => [xyz[across], -xyz[up]]), (a, b) => `M${a}L${b}`);
  }

  const groups = [...new Set(nodes.map((node) => node.group))].sort((a, b) => a - b).map((group) => {
    const members = nodes.filter((node) => node.group === group), angles = members.map((node) => node.angle);
    return { network: members[0].network, first: Math.min(...angles), last: Math.max(...angles) };
  });

  function circle() {
    const backdrop = groups.map(({ first, last }, index) => {
      const from = first - 2 / nodes.length, to = last + 2 / nodes.length, r = 1.06 * RADIUS;
      const d = `M${onRim(from, 1.06)}A${r},${r} 0 ${+(to - from > Math.PI)} 1 ${onRim(to, 1.06)}`;
      return make("path", { d, class: index % 2 ? "arc odd" : "arc" });
    });
    if (views.length && !nodes[0].network) {
      backdrop.push(make("text", { x: -160, y: -150 }, "Left"), make("text", { x: 140, y: -150 }, "Right"));
    }
    const attributes = { class: "circle", viewBox: "-190 -190 380 380", "aria-label": "The nodes on a circle" };
    return picture(attributes, backdrop, nodes.map((node) => onRim(node.angle)), (a, b) => {
      // Neighbours are joined near the rim, and distant nodes through the middle.
      const bend = 0.375 * (1 - Math.hypot(a[0] - b[0], a[1] - b[1]) / (2 * RADIUS));
      return `M${a}Q${bend * (a[0] + b[0])},${bend * (a[1] + b[1])} ${b}`;
    });
  }

  // The first of labels that would overlap wins.
  function spokes(labels) {
    const taken = [];
    return labels.filter(([angle]) => taken.every((other) => Math.abs(angle - other) > 0.065) && taken.push(angle)).map(([angle, label]) => {
      const onLeft = angle > Math.PI, half = LONGEST_LABEL / 2;
      return make("text", {
        transform: `translate(${onRim(angle, 1.11)}) rotate(${angle * 180 / Math.PI + (onLeft ? 90 : -90)})`,
        "text-anchor": onLeft ? "end" : "start",
        "dominant-baseline": "middle",
      }, label.length > LONGEST_LABEL ? `${label.slice(0, half)}…${label.slice(1 - half)}` : label);
    });
  }

  const pictures = nodes.length ? [circle(), ...views.map(brain)] : [];

  function draw(lit, dim) {
    const degree = degrees(lit), most = Math.max(5, ...degree);
    const rising = [...nodes.keys()].sort((a, b) => degree[a] - degree[b]);
    for (const { lines, pointed, dots, points, line } of pictures) {
      pointed.replaceChildren();
      lines.replaceChildren(...dim.map((edge) => line(edge, "dim")), ...lit.map((edge) => line(edge)));
      dots.replaceChildren(...rising.map((node) => make("circle", {
        "data-node": node, cx: points[node][0], cy: points[node][1],
        r: 0.9 + 2.4 * Math.sqrt(degree[node] / most),
        class: node === picked ? "lit picked" : degree[node] ? "lit" : "",
      }, make("title", {}, nodes[node].described))));
    }
    const busiest = rising.filter((node) => degree[node]).reverse().slice(0, 30);
    pictures[0].labels.replaceChildren(...spokes(nodes[0].network
      ? groups.map(({ first, last, network }) => [(first + last) / 2, network])
      : busiest.map((node) => [nodes[node].angle, nodes[node].name.replace(/ \(\d+\)$/, "")])));
  }

  // Keeping them in step

  function update() {
    const settings = Object.fromEntries(new FormData(form));
    const words = plain(settings.words).split(/\s+/).filter(Boolean);
    const pool = filtered(settings);
    const matches = words.reduce(matching, pool).filter((edge) => picked === null || ends(edge).includes(picked));
    found = sorted(matches);
    relist();
    for (const own of columns) {
      own.head.ariaSort = order?.key !== own.key ? null : order.direction > 0 ? "ascending" : "descending";
    }
    const conditions = [
      picked !== null && `at ${nodes[picked].described}`,
      words.length && `matching “${settings.words.trim()}”`,
      ...[...parts, column.sign].map((own) => settings[own.key]),
      settings.frequency > 0 && `in ≥ ${settings.frequency}% of folds`,
      settings.test && form.elements.test.selectedOptions[0].text,
      settings.degree > 0 && `a node of degree ≥ ${settings.degree}`,
    ].filter(Boolean).join("; ");
    const total = `${counted(found.length)} of ${counted(everyEdge.length)} edges`;
    $("[role=status]").replaceChildren(make("b", {}, total), conditions && `: ${conditions}`);
    $(".print-all").hidden = found.length <= PRINTED_UNASKED;
    $(".print-all span").textContent = `Print all ${counted(found.length)} rows, not just the first ${counted(PRINTED_UNASKED)}`;
    if (nodes.length) {
      const lit = matches.slice(0, +settings.lines);
      draw(lit, matches.length < pool.length ? pool.slice(0, +settings.lines) : []);
      $(".drawn").textContent = lit.length < matches.length ? `The ${counted(lit.length)} with the ${rule} are drawn.` : "";
    }
    remember();
  }

  function remember() {
    history.replaceState({ explorer: { settings: Object.fromEntries(new FormData(form)), picked, order } }, "");
  }

  // A report that was written anew at the same address may lack what was remembered.
  function recall(saved) {
    for (const field of form.elements) field.value = saved.settings[field.name] ?? field.value;
    picked = nodes[saved.picked] ? saved.picked : null;
    order = column[saved.order?.key] ? saved.order : null;
  }

  function point(edge) {
    for (const { pointed, line } of pictures) pointed.replaceChildren(...(edge ? [line(+edge)] : []));
  }

  form.addEventListener("input", update);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("reset", () => {
    picked = order = null;
    setTimeout(update); // the fields are emptied after this event
  });
  root.addEventListener("click", ({ target }) => {
    const node = target.closest("[data-node]")?.dataset.node;
    if (node === undefined) return;
    picked = picked === +node ? null : +node;
    update();
  });
  for (const kind of ["pointerover", "focusin"]) {
    root.addEventListener(kind, ({ target }) => point(target.closest("tr")?.dataset.edge));
  }
  scroller.addEventListener("scroll", () => {
    if (scroller.scrollTop + 3 * scroller.clientHeight > scroller.scrollHeight) listUpTo(body.childElementCount + ROWS_AT_ONCE);
  });
  addEventListener("beforeprint", () => {
    listUpTo(printAll.checked ? found.length : PRINTED_UNASKED);
    const printed = body.childElementCount;
    $(".print-only").textContent = printed < found.length ? `The first ${counted(printed)} of ${counted(found.length)} rows are printed.` : "";
  });
  addEventListener("afterprint", relist);
  addEventListener("hashchange", remember);
  if (history.state?.explorer) recall(history.state.explorer);
  update();
}
