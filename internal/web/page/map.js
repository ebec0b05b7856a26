// The graph under the pointer and the keys: panning, zooming and picking.

const panKeys = {ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60]};
const zoomKeys = {"+": 1.4, "=": 1.4, "-": 1 / 1.4};

class FabricMap {
  constructor(onPick) {
    this.canvas = byID("live");
    const {canvas} = this;
    let drag;
    canvas.onpointerdown = event => {
      drag = {x: event.offsetX, y: event.offsetY, moved: false};
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = ({offsetX: x, offsetY: y}) => {
      if (!drag) return this.hover(this.pick(x, y), x, y);
      if (!drag.moved && Math.hypot(x - drag.x, y - drag.y) < 4) return;
      this.move(this.drawing.scale, this.drawing.x + x - drag.x, this.drawing.y + y - drag.y);
      drag = {x, y, moved: true};
    };
    canvas.onpointerup = event => {
      if (drag && !drag.moved) onPick(this.pick(event.offsetX, event.offsetY));
      drag = undefined;
    };
    canvas.onpointercancel = canvas.onpointerleave = () => {
      drag = undefined;
      this.hover(undefined);
    };
    canvas.addEventListener("wheel", event => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY * (event.deltaMode ? 30 : 1) / 400), event.offsetX, event.offsetY);
    }, {passive: false});
    canvas.onkeydown = event => this.pressKey(event);
    new ResizeObserver(() => this.fitted ? this.fit() : this.repaint(true)).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.repaint(true);
  }

  load(fabric) {
    Object.assign(this, {fabric, drawing: new Drawing(fabric), selected: undefined, paths: []});
    this.hover(undefined);
    this.fit();
  }

  // mark sets the vertex or link that is selected, and the route. A route that has just come is brought into view.
  mark(selected, paths) {
    const isNewRoute = this.paths.length === 0 && paths.length > 0;
    Object.assign(this, {selected, paths});
    const points = paths.flatMap(path => path.hops).flatMap(hop => hop.link.points);
    if (isNewRoute && !points.every(point => this.isInView(point))) this.frame(points, this.drawing.scale);
    this.repaint(false);
  }

  pressKey(event) {
    const {drawing, canvas} = this, pan = panKeys[event.key], factor = zoomKeys[event.key];
    if (!pan && !factor || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    if (pan) this.move(drawing.scale, drawing.x + pan[0], drawing.y + pan[1]);
    else this.zoom(factor, canvas.clientWidth / 2, canvas.clientHeight / 2);
  }

  zoom(wanted, aboutX, aboutY) {
    const {scale, x, y} = this.drawing, factor = Math.max(this.leastScale, Math.min(3, scale * wanted)) / scale;
    this.move(scale * factor, aboutX - (aboutX - x) * factor, aboutY - (aboutY - y) * factor);
  }

  fit() {
    this.frame([...this.fabric.vertices.map(v => [v.x, v.y]), ...this.fabric.links.flatMap(link => link.points)], 1.3);
    this.leastScale = this.drawing.scale / 2;
    this.fitted = true;
  }

  // frame fills the view with some points, unless that takes more than the largest scale.
  frame(points, largest) {
    const [[left, right], [top, bottom]] = [0, 1].map(axis => [Math.min, Math.max].map(f => points.reduce((most, p) => f(most, p[axis]), points[0][axis])));
    const {clientWidth: width, clientHeight: height} = this.canvas;
    const scale = Math.max(1e-4, Math.min(largest, (width - 32) / (right - left + cell), (height - 110) / (bottom - top)));
    this.centre((left + right) / 2, (top + bottom) / 2 + 6 / scale, scale); // names and tags need more room below
  }

  isInView(point) {
    const [x, y] = this.drawing.toScreen(point);
    return x > 0 && y > 0 && x < this.canvas.clientWidth && y < this.canvas.clientHeight;
  }

  // reveal brings what is selected into view, and close enough to tell it from its neighbours.
  reveal() {
    const {selected, drawing} = this;
    if (!selected) return;
    const points = selected.points ?? [[selected.x, selected.y]];
    const room = Math.min(...(selected.ends?.map(end => end.vertex) ?? [selected]).map(vertex => vertex.room));
    if (drawing.scale * room < 30 || !points.every(point => this.isInView(point))) this.frame(points, Math.max(drawing.scale, 80 / room));
  }

  centre(x, y, scale) {
    this.move(scale, this.canvas.clientWidth / 2 - x * scale, this.canvas.clientHeight / 2 - y * scale);
  }

  move(scale, x, y) {
    Object.assign(this.drawing, {scale, x, y});
    this.fitted = false;
    this.repaint(true);
  }

  repaint(viewChanged) {
    this.stale ||= viewChanged;
    this.request ??= requestAnimationFrame(() => {
      if (this.stale) this.drawing.paintCables(byID("cables"));
      this.drawing.paintLive(this.canvas, this);
      this.request = this.stale = undefined;
    });
  }

  // pick prefers a vertex to a link, and a link that stands out to an idle one.
  pick(x, y) {
    const {drawing, fabric} = this;
    const nearest = (things, distance) => {
      let best, least = 5;
      for (const thing of things) {
        const d = distance(thing);
        if (d < least) [best, least] = [thing, d];
      }
      return best;
    };
    const toVertex = vertex => {
      const [vx, vy] = drawing.toScreen([vertex.x, vertex.y]);
      return Math.max(Math.abs(x - vx) - drawing.halfWidth(vertex), Math.abs(y - vy) - drawing.radius(vertex));
    };
    const toLink = link => {
      const points = link.points.map(drawing.toScreen);
      return Math.min(...points.slice(1).map((to, i) => distanceToSegment([x, y], points[i], to)));
    };
    const notable = [fabric.inactive, fabric.congested, fabric.erring, fabric.slow, fabric.busy].flat();
    return drawing.tags.at(x, y) ?? nearest(fabric.vertices, toVertex) ?? nearest(notable, toLink) ?? nearest(fabric.links, toLink);
  }

  hover(thing, x, y) {
    const tip = byID("tip");
    tip.hidden = !thing;
    this.canvas.classList.toggle("pointing", Boolean(thing));
    if (thing) {
      tip.textContent = printable(tipOf(thing).filter(Boolean).join(", "));
      tip.style.left = `${Math.max(0, Math.min(x + 12, this.canvas.clientWidth - tip.offsetWidth))}px`;
      tip.style.top = `${Math.max(0, y - 30)}px`;
    }
    if (thing !== this.hovered) this.repaint(false);
    this.hovered = thing;
  }
}

function tipOf(thing) {
  if (!isLink(thing)) return [thing.name, thing.fault];
  return [linkName(thing), thing.rate > 0 ? speed(thing.rate) : thing.state, ...marksOf(thing).map(markText)];
}

function distanceToSegment([x, y], [ax, ay], [bx, by]) {
  const dx = bx - ax, dy = by - ay;
  const along = Math.max(0, Math.min(1, ((x - ax) * dx + (y - ay) * dy) / (dx * dx + dy * dy || 1)));
  return Math.hypot(x - ax - along * dx, y - ay - along * dy);
}
