// Clicks and touches on the charts. Plotly's own clicks snap to the nearest point of a path, so these go by the pointer.

const DOUBLE_CLICK = 350; // milliseconds
const SLIP = 5; // pixels, past which a click is a drag

let pressed = null;
let waiting = null;

// Where the pointer is in a chart's own units, if it is over the plot of one that takes clicks.
function placeOf(event) {
  const graph = event.target.closest?.(".clickable .graph");
  const area = graph?.querySelector(".nsewdrag")?.getBoundingClientRect();
  if (!area) return null;
  const shares = [(event.clientX - area.left) / area.width, (area.bottom - event.clientY) / area.height];
  if (shares.some((share) => share < 0 || share > 1)) return null;
  const {xaxis, yaxis} = graph.querySelector(".js-plotly-plot").layout;
  return {panel: graph.id, click: [xaxis, yaxis].map(({range: [low, high]}, i) => low + shares[i] * (high - low))};
}

const isNear = (one, other) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) <= SLIP;

window.addEventListener("pointerdown", (event) => {
  const isSecond = waiting && isNear(event, waiting.event); // of a double click, which only undoes a zoom
  if (isSecond) clearTimeout(waiting.timer);
  waiting = null;
  const place = isSecond || event.button ? null : placeOf(event);
  pressed = place && {event, place};
}, true);

window.addEventListener("pointerup", (event) => {
  if (pressed && isNear(event, pressed.event)) {
    const {place} = pressed;
    const timer = setTimeout(() => {
      waiting = null;
      send(place);
    }, DOUBLE_CLICK);
    waiting = {event, timer};
  }
  pressed = null;
}, true);

// Plotly never sees a finger, or it would zoom where the page should scroll. A sideways swipe still turns the bowl.
for (const kind of ["touchstart", "touchmove", "touchend"]) {
  window.addEventListener(kind, (event) => event.target.closest?.(".graph") && event.stopPropagation(), true);
}

window.addEventListener("pointermove", (event) => {
  const plot = event.pointerType === "touch" && event.target.closest?.(".js-plotly-plot");
  if (!plot?.layout?.scene) return;
  const {x, y, z} = plot.layout.scene.camera.eye;
  const [cos, sin] = [Math.cos, Math.sin].map((of) => of(-event.movementX / 100));
  window.Plotly.relayout(plot, {"scene.camera.eye": {x: x * cos - y * sin, y: x * sin + y * cos, z}});
}, true);
