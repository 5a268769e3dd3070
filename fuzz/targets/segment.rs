#![no_main]

bobbin_fuzz::target!(segment);
