import { isTopic } from '../client/topics.js';

const KEY = 'spillway-board';

/** What the board remembers in this browser. Storage may be forbidden, full or edited, and then it does without. */
export class Preferences {
  /** @type {Set<string>} topics */
  watched = new Set();
  watchListShown = false;
  rate = '';

  /** @param {() => void} onChange called when another tab has changed the watch list */
  constructor(onChange) {
    const stored = this.#readWatched();
    this.watchListShown = stored.watchListShown === true;
    this.rate = String(stored.rate ?? '');
    addEventListener('storage', () => {
      this.#readWatched();
      onChange();
    });
  }

  save() {
    try {
      localStorage.setItem(KEY, JSON.stringify({ ...this, watched: [...this.watched] }));
    } catch {
      // It lasts for this visit only.
    }
  }

  /** @returns {Record<string, unknown>} all that is stored */
  #readWatched() {
    try {
      const stored = JSON.parse(localStorage.getItem(KEY) ?? '');
      this.watched = new Set(stored.watched.filter(isTopic));
      return stored;
    } catch {
      return {};
    }
  }
}
