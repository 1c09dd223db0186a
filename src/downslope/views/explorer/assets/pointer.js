// Clicks, drags and touches on the charts. Plotly's own clicks snap to the nearest point of a path, so these go by the pointer.

const DOUBLE_CLICK = 350; // milliseconds
const SLIP = 5; // pixels, past which a click is a drag
const REACH = {mouse: 12, pen: 16, touch: 24}; // pixels from a start, within which a press takes hold of it

let pressed = null;
let waiting = null;

// The plot under the pointer, if it takes clicks, with the ways between the screen and its own units.
function plotAt(event) {
  const graph = event.target.closest?.(".clickable .graph");
  const area = graph?.querySelector(".nsewdrag")?.getBoundingClientRect();
  if (!area) return null;
  const sharesOf = ({clientX, clientY}) => [(clientX - area.left) / area.width, (area.bottom - clientY) / area.height];
  if (sharesOf(event).some((share) => share < 0 || share > 1)) return null;
  const {xaxis, yaxis, meta} = graph.querySelector(".js-plotly-plot").layout;
  const ranges = [xaxis.range, yaxis.range];
  const placeOf = (pointer) => sharesOf(pointer).map((share, i) => {
    const [low, high] = ranges[i];
    return low + Math.min(Math.max(share, 0), 1) * (high - low);
  });
  const pixelsTo = (place) => Math.hypot(...placeOf(event).map((here, i) => {
    const [low, high] = ranges[i];
    return (place[i] - here) / (high - low) * [area.width, area.height][i];
  }));
  const distances = meta.handles.map(pixelsTo);
  const nearest = Math.min(...distances);
  const handle = nearest <= (REACH[event.pointerType] ?? REACH.mouse) ? distances.indexOf(nearest) : null;
  return {handle, startAt: (pointer) => ({panel: graph.id, place: placeOf(pointer), handle})};
}

const isNear = (one, other) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) <= SLIP;
const holdsStart = () => pressed !== null && pressed.plot.handle !== null;

window.addEventListener("pointerdown", (event) => {
  const isSecond = waiting && isNear(event, waiting.event); // of a double click, which only undoes a zoom
  if (isSecond) clearTimeout(waiting.timer);
  waiting = null;
  const plot = isSecond || event.button ? null : plotAt(event);
  pressed = plot && {event, plot};
  if (!holdsStart()) return;
  event.preventDefault(); // or Plotly would zoom
  // A redraw may replace the element under a finger, and its moves would go with it.
  event.target.closest(".clickable").setPointerCapture(event.pointerId);
}, true);

window.addEventListener("pointermove", (event) => {
  if (!pressed) document.body.classList.toggle("over-start", (plotAt(event)?.handle ?? null) !== null);
  if (!holdsStart() || (!drag && isNear(event, pressed.event))) return;
  if (!drag) beginDrag(null);
  follow(pressed.plot.startAt(event));
}, true);

window.addEventListener("pointerup", (event) => {
  if (holdsStart() && drag) {
    endDrag(pressed.plot.startAt(event));
  } else if (pressed && isNear(event, pressed.event)) {
    const click = pressed.plot.startAt(pressed.event);
    const timer = setTimeout(() => {
      waiting = null;
      send(click);
    }, DOUBLE_CLICK);
    waiting = {event, timer};
  }
  pressed = null;
}, true);

window.addEventListener("pointercancel", () => {
  if (holdsStart()) endDrag();
  pressed = null;
}, true);

// Plotly never sees a finger, or it would zoom where the page should scroll. A finger on a start scrolls nothing.
for (const kind of ["touchstart", "touchmove", "touchend"]) {
  window.addEventListener(kind, (event) => {
    if (event.target.closest?.(".graph")) event.stopPropagation();
    if (holdsStart() && event.cancelable) event.preventDefault();
  }, {capture: true, passive: false});
}

// A sideways swipe still turns the bowl.
window.addEventListener("pointermove", (event) => {
  const plot = event.pointerType === "touch" && event.target.closest?.(".js-plotly-plot");
  if (!plot?.layout?.scene) return;
  const {x, y, z} = plot.layout.scene.camera.eye;
  const [cos, sin] = [Math.cos, Math.sin].map((of) => of(-event.movementX / 100));
  window.Plotly.relayout(plot, {"scene.camera.eye": {x: x * cos - y * sin, y: x * sin + y * cos, z}});
}, true);
