// The graph under the pointer: panning, zooming and picking.

class FabricMap {
  constructor(fabric, onPick) {
    Object.assign(this, {fabric, drawing: new Drawing(fabric), canvas: byID("live"), fitted: true});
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
      const {scale, x, y} = this.drawing, pixels = event.deltaY * (event.deltaMode ? 30 : 1);
      const factor = Math.max(this.leastScale, Math.min(3, scale * Math.exp(-pixels / 400))) / scale;
      this.move(scale * factor, event.offsetX - (event.offsetX - x) * factor, event.offsetY - (event.offsetY - y) * factor);
    }, {passive: false});
    new ResizeObserver(() => this.fitted ? this.fit() : this.repaint(true)).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.repaint(true);
    this.fit();
  }

  fit() {
    const points = [...this.fabric.vertices.map(v => [v.x, v.y]), ...this.fabric.links.flatMap(link => link.points)];
    const [[left, right], [top, bottom]] = [0, 1].map(axis => [Math.min, Math.max].map(f => points.reduce((most, p) => f(most, p[axis]), points[0][axis])));
    const {clientWidth: width, clientHeight: height} = this.canvas;
    const scale = Math.max(1e-4, Math.min(1.3, (width - 32) / (right - left + cell), (height - 110) / (bottom - top + cell / 2)));
    this.leastScale = scale / 2;
    this.centre((left + right) / 2, (top + bottom) / 2, scale);
    this.fitted = true;
  }

  // show comes close enough to read a vertex's name, unless it can be read already.
  show(vertex) {
    const {drawing, canvas} = this, [x, y] = drawing.toScreen([vertex.x, vertex.y]);
    const inView = x > 0 && y > 0 && x < canvas.clientWidth && y < canvas.clientHeight, readable = 80 / vertex.room;
    if (!inView || drawing.scale < 0.7 * readable) this.centre(vertex.x, vertex.y, Math.max(drawing.scale, readable));
  }

  centre(x, y, scale) {
    this.move(scale, this.canvas.clientWidth / 2 - x * scale, this.canvas.clientHeight / 2 + 14 - y * scale);
  }

  move(scale, x, y) {
    Object.assign(this.drawing, {scale, x, y});
    this.fitted = false;
    this.repaint(true);
  }

  repaint(viewChanged) {
    this.stale ||= viewChanged;
    this.frame ??= requestAnimationFrame(() => {
      if (this.stale) this.drawing.paintCables(byID("cables"));
      this.drawing.paintLive(this.canvas, this.selected, this.hovered);
      this.frame = this.stale = undefined;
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
    const tagged = drawing.tags.find(tag => Math.abs(x - tag.x) <= tag.half + 1 && Math.abs(y - tag.y) <= 11)?.link;
    return tagged ?? nearest(fabric.vertices, toVertex) ?? nearest([...fabric.inactive, ...fabric.busy], toLink) ?? nearest(fabric.links, toLink);
  }

  hover(thing, x, y) {
    const tip = byID("tip");
    tip.hidden = !thing;
    this.canvas.classList.toggle("pointing", Boolean(thing));
    if (thing) {
      tip.textContent = printable(isLink(thing) ? `${linkName(thing)}, ${thing.rate > 0 ? speed(thing.rate) : thing.state}` : thing.name);
      tip.style.left = `${Math.max(0, Math.min(x + 12, this.canvas.clientWidth - tip.offsetWidth))}px`;
      tip.style.top = `${Math.max(0, y - 30)}px`;
    }
    if (thing !== this.hovered) this.repaint(false);
    this.hovered = thing;
  }
}

function distanceToSegment([x, y], [ax, ay], [bx, by]) {
  const dx = bx - ax, dy = by - ay;
  const along = Math.max(0, Math.min(1, ((x - ax) * dx + (y - ay) * dy) / (dx * dx + dy * dy || 1)));
  return Math.hypot(x - ax - along * dx, y - ay - along * dy);
}
