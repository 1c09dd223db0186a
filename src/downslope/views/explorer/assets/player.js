// Play, Step and Back.

let lastMove = 0;

window.dash_clientside = Object.assign({}, window.dash_clientside, {
  player: {
    // Returns the iteration to show, whether the clock is stopped, and the play button's label.
    play(_play, _rewind, _back, _forward, _tick, step, last, stopped, state) {
      const {no_update: same, callback_context: context} = window.dash_clientside;
      const pressed = (name) => context.triggered.some((trigger) => trigger.prop_id === `${name}.n_clicks`);
      const pause = (at) => [at === step ? same : at, true, "Play"];
      if (pressed("rewind")) return pause(0);
      if (pressed("back")) return pause(Math.max(step - 1, 0));
      if (pressed("forward")) return pause(step >= last ? 0 : step + 1);
      if (pressed("play")) {
        lastMove = Date.now();
        return stopped ? [step >= last ? 0 : same, false, "Pause"] : pause(step);
      }
      if (stopped || step >= last) return pause(step);
      // Wait until this iteration is drawn. The first few stay long enough to read, and the long tail goes quickly.
      if (state?.step !== step || Date.now() - lastMove < 700 / (1 + step / 3)) return [same, same, same];
      lastMove = Date.now();
      return [Math.min(step + 1 + Math.floor(step / 15), last), same, same];
    },
  },
});
