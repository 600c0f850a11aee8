// This module applies the colour theme that the user picked, and keeps it the same in all tabs.

import { byId } from './dom.js';

const themeKey = 'sandstile-theme';
const picker = byId('theme', HTMLSelectElement);

function applyTheme() {
  const theme = localStorage.getItem(themeKey) ?? '';
  picker.value = theme;
  document.documentElement.dataset.theme = theme;
}

picker.onchange = () => {
  localStorage.setItem(themeKey, picker.value);
  applyTheme();
};
addEventListener('storage', applyTheme);
applyTheme();
