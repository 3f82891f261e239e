export const codesOf = ({ warnings }) => warnings.map(({ code }) => code);
