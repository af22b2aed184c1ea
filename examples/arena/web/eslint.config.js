import rules from "../../../web/eslint.config.js";

export default [{ ignores: ["game.ts", "*.js"] }, ...rules];
