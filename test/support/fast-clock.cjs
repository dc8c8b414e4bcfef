// Preloaded into a node, so that what it measures with `performance.now` passes five times as fast.
const now = performance.now.bind(performance);
performance.now = () => 5 * now();
