const COLOURS = { up: '#3ecf8e', down: '#ff6b74', '': '#7d8ba1' };

/**
 * Draws prices from left to right over a shaded area.
 * @param {HTMLCanvasElement} canvas
 * @param {{width: number, height: number}} size in CSS pixels
 * @param {number[]} prices
 * @param {keyof typeof COLOURS} direction
 */
export function drawChart(canvas, { width, height }, prices, direction) {
  const scale = devicePixelRatio;
  if (canvas.width !== Math.round(width * scale)) canvas.width = Math.round(width * scale);
  if (canvas.height !== Math.round(height * scale)) canvas.height = Math.round(height * scale);
  const pen = canvas.getContext('2d');
  if (!pen) return;
  pen.setTransform(scale, 0, 0, scale, 0, 0);
  pen.clearRect(0, 0, width, height);
  if (prices.length < 2) return;

  const margin = 3;
  const [low, high] = [Math.min(...prices), Math.max(...prices)];
  const right = width - margin;
  /** @param {number} price */
  const y = (price) => (high === low ? height / 2 : margin + ((high - price) / (high - low)) * (height - 2 * margin));
  pen.beginPath();
  prices.forEach((price, at) => pen.lineTo((at / (prices.length - 1)) * right, y(price)));
  pen.strokeStyle = COLOURS[direction];
  pen.lineWidth = 1.25;
  pen.lineJoin = 'round';
  pen.stroke();

  const shade = pen.createLinearGradient(0, 0, 0, height);
  shade.addColorStop(0, `${COLOURS[direction]}38`);
  shade.addColorStop(1, `${COLOURS[direction]}00`);
  pen.lineTo(right, height);
  pen.lineTo(0, height);
  pen.fillStyle = shade;
  pen.fill();

  pen.beginPath();
  pen.arc(right, y(prices[prices.length - 1]), 2, 0, 2 * Math.PI);
  pen.fillStyle = COLOURS[direction];
  pen.fill();
}
