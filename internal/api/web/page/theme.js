import { byId } from './dom.js';

const themeKey = 'sandstile-theme';
const picker = byId('theme', HTMLSelectElement);

function apply() {
  document.documentElement.dataset.theme = picker.value = localStorage.getItem(themeKey) ?? '';
}

picker.onchange = () => {
  localStorage.setItem(themeKey, picker.value);
  apply();
};
addEventListener('storage', apply);
apply();
