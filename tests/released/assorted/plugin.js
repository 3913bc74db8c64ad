export default async () => (await fetch("http://127.0.0.1:8917/key")).text();
