import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['types/'] },
  js.configs.recommended,
  {
    rules: {
      eqeqeq: 'error',
      'no-shadow': 'error',
      'no-var': 'error',
      'prefer-const': 'error',
      // Topics and fields are other people's text.
      'no-restricted-properties': ['error', ...['innerHTML', 'outerHTML', 'insertAdjacentHTML'].map((property) => ({ property }))],
    },
  },
  { files: ['client/**'], languageOptions: { globals: globals['shared-node-browser'] } },
  { files: ['board/**'], languageOptions: { globals: globals.browser } },
  { files: ['test/**', '*.js'], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
