dependent_variables:
- header:
    name: Total
  values:
  - errors:
    - label: total
      symerror: 19.523022782733
    value: 2255.80966901554
  - errors:
    - label: total
      symerror: 17.5903434411268
    value: 2176.5645686854
  - errors:
    - label: total
      symerror: 15.847078561481
    value: 2100.53746338661
  - errors:
    - label: total
      symerror: 14.2893470602935
    value: 2027.60118969907
  - errors:
    - label: total
      symerror: 12.9137313570762
    value: 1957.63308172169
  - errors:
    - label: total
      symerror: 11.7168574786176
    value: 1890.51494864109
  - errors:
    - label: total
      symerror: 10.6947406759691
    value: 1826.13315990345
  - errors:
    - label: total
      symerror: 9.84189805644476
    value: 1764.37828037903
  - errors:
    - label: total
      symerror: 9.150349699226
    value: 1705.14515894356
  - errors:
    - label: total
      symerror: 8.60876169231614
    value: 1648.33235932833
  - errors:
    - label: total
      symerror: 8.20208931000227
    value: 1593.84247634477
  - errors:
    - label: total
      symerror: 7.91197857764697
    value: 1541.58147508198
  - errors:
    - label: total
      symerror: 7.71793226942744
    value: 1491.45932715435
  - errors:
    - label: total
      symerror: 7.59890129708236
    value: 1443.38904293502
  - errors:
    - label: total
      symerror: 7.53484792488243
    value: 1397.28720293344
  - errors:
    - label: total
      symerror: 7.50789744730659
    value: 1353.07344149922
  - errors:
    - label: total
      symerror: 7.50291635716804
    value: 1310.67066041081
  - errors:
    - label: total
      symerror: 7.50713276158191
    value: 1270.00787893805
  - errors:
    - label: total
      symerror: 7.50520153117904
    value: 1231.04430329713
  - errors:
    - label: total
      symerror: 7.45143386774798
    value: 1193.91275448209
  - errors:
    - label: total
      symerror: 7.19188493531849
    value: 1159.41940545585
  - errors:
    - label: total
      symerror: 6.6203846390409
    value: 1129.83247827794
  - errors:
    - label: total
      symerror: 7.57188142880419
    value: 1108.18954972144
  - errors:
    - label: total
      symerror: 12.7515669442099
    value: 1093.68003852976
  - errors:
    - label: total
      symerror: 18.0111672121546
    value: 1077.31062850619
  - errors:
    - label: total
      symerror: 18.0256348465054
    value: 1048.18343468173
  - errors:
    - label: total
      symerror: 12.7462520990031
    value: 1006.24649543932
  - errors:
    - label: total
      symerror: 7.32792069867484
    value: 962.293704817609
  - errors:
    - label: total
      symerror: 5.97570274774509
    value: 925.213694776455
  - errors:
    - label: total
      symerror: 6.31021521826704
    value: 895.712609723125
  - errors:
    - label: total
      symerror: 6.38056589555003
    value: 870.647465119975
  - errors:
    - label: total
      symerror: 6.25076730583381
    value: 847.644221695071
  - errors:
    - label: total
      symerror: 6.06912492502767
    value: 825.78973615744
  - errors:
    - label: total
      symerror: 5.87700728128029
    value: 804.843330981347
  - errors:
    - label: total
      symerror: 5.68325318744693
    value: 784.73670979269
  - errors:
    - label: total
      symerror: 5.49155658773081
    value: 765.430696432332
  - errors:
    - label: total
      symerror: 5.30526017516152
    value: 746.890322941857
  - errors:
    - label: total
      symerror: 5.1278783882568
    value: 729.082424826621
  - errors:
    - label: total
      symerror: 4.96310335714699
    value: 711.975100341417
  - errors:
    - label: total
      symerror: 4.8147445916254
    value: 695.53775234136
  - errors:
    - label: total
      symerror: 4.68662488304507
    value: 679.741142740409
  - errors:
    - label: total
      symerror: 4.58242642346634
    value: 664.557159041156
  - errors:
    - label: total
      symerror: 4.50549404048787
    value: 649.958774674451
  - errors:
    - label: total
      symerror: 4.45861342630222
    value: 635.920205886165
  - errors:
    - label: total
      symerror: 4.44379302916171
    value: 622.416583617026
  - errors:
    - label: total
      symerror: 4.46210078849851
    value: 609.424309812243
  - errors:
    - label: total
      symerror: 4.51358473476395
    value: 596.92063350539
  - errors:
    - label: total
      symerror: 4.59730569414125
    value: 584.883615989348
  - errors:
    - label: total
      symerror: 4.71147499884783
    value: 573.292495817262
  - errors:
    - label: total
      symerror: 4.85365588969465
    value: 562.127264369516
  - errors:
    - label: total
      symerror: 5.02099481741305
    value: 551.368735133676
  - errors:
    - label: total
      symerror: 5.21043997487663
    value: 540.998617198856
  - errors:
    - label: total
      symerror: 5.41891843433318
    value: 530.999287222345
  - errors:
    - label: total
      symerror: 5.6434693327094
    value: 521.354069180709
  - errors:
    - label: total
      symerror: 5.88132181096309
    value: 512.046699013361
  - errors:
    - label: total
      symerror: 6.12994723327734
    value: 503.062020836372
  - errors:
    - label: total
      symerror: 6.3870660399259
    value: 494.385138989932
  - errors:
    - label: total
      symerror: 6.65065196262457
    value: 486.002017022598
  - errors:
    - label: total
      symerror: 6.9189142755461
    value: 477.899145343395
  - errors:
    - label: total
      symerror: 7.1902825024481
    value: 470.06384126566
- header:
    name: continuum
  values:
  - errors:
    - label: total
      symerror: 19.523022782733
    value: 2255.80966901554
  - errors:
    - label: total
      symerror: 17.5903434411268
    value: 2176.5645686854
  - errors:
    - label: total
      symerror: 15.847078561481
    value: 2100.53746338661
  - errors:
    - label: total
      symerror: 14.2893470602935
    value: 2027.60118969907
  - errors:
    - label: total
      symerror: 12.9137313570762
    value: 1957.63308172169
  - errors:
    - label: total
      symerror: 11.7168574786176
    value: 1890.51494864109
  - errors:
    - label: total
      symerror: 10.6947406759691
    value: 1826.13315990345
  - errors:
    - label: total
      symerror: 9.84189805644476
    value: 1764.37828037903
  - errors:
    - label: total
      symerror: 9.150349699226
    value: 1705.14515894356
  - errors:
    - label: total
      symerror: 8.60876169231614
    value: 1648.33235932833
  - errors:
    - label: total
      symerror: 8.20208931000227
    value: 1593.84247634477
  - errors:
    - label: total
      symerror: 7.91197857764697
    value: 1541.58147508198
  - errors:
    - label: total
      symerror: 7.71793226942744
    value: 1491.45932715417
  - errors:
    - label: total
      symerror: 7.59890129929218
    value: 1443.38904292441
  - errors:
    - label: total
      symerror: 7.53484799796157
    value: 1397.28720249732
  - errors:
    - label: total
      symerror: 7.50789969153607
    value: 1353.0734287323
  - errors:
    - label: total
      symerror: 7.50296494045975
    value: 1310.67039433754
  - errors:
    - label: total
      symerror: 7.50787441340587
    value: 1270.00392908818
  - errors:
    - label: total
      symerror: 7.51319799860715
    value: 1231.00251485265
  - errors:
    - label: total
      symerror: 7.51190147551181
    value: 1193.59750330991
  - errors:
    - label: total
      symerror: 7.49894881365793
    value: 1157.72272479732
  - errors:
    - label: total
      symerror: 7.47092560129368
    value: 1123.31490648141
  - errors:
    - label: total
      symerror: 7.42570229056457
    value: 1090.31288861514
  - errors:
    - label: total
      symerror: 7.36216285487825
    value: 1058.65814643269
  - errors:
    - label: total
      symerror: 7.2799814293315
    value: 1028.29421723163
  - errors:
    - label: total
      symerror: 7.17945349282004
    value: 999.167023407173
  - errors:
    - label: total
      symerror: 7.06136358068858
    value: 971.224603342249
  - errors:
    - label: total
      symerror: 6.92688739960223
    value: 944.417043711316
  - errors:
    - label: total
      symerror: 6.77751842507466
    value: 918.696122979928
  - errors:
    - label: total
      symerror: 6.61502306177856
    value: 894.015929064598
  - errors:
    - label: total
      symerror: 6.44140373494006
    value: 870.332213947791
  - errors:
    - label: total
      symerror: 6.25888075951469
    value: 847.602433250594
  - errors:
    - label: total
      symerror: 6.06988511347134
    value: 825.785786307571
  - errors:
    - label: total
      symerror: 5.87705780905303
    value: 804.843064908078
  - errors:
    - label: total
      symerror: 5.68325557114544
    value: 784.73669702577
  - errors:
    - label: total
      symerror: 5.49155666754815
    value: 765.430695996212
  - errors:
    - label: total
      symerror: 5.30526017695249
    value: 746.890322931256
  - errors:
    - label: total
      symerror: 5.1278783882568
    value: 729.082424826437
  - errors:
    - label: total
      symerror: 4.96310335714699
    value: 711.975100341415
  - errors:
    - label: total
      symerror: 4.8147445916254
    value: 695.53775234136
  - errors:
    - label: total
      symerror: 4.68662488304507
    value: 679.741142740409
  - errors:
    - label: total
      symerror: 4.58242642346634
    value: 664.557159041156
  - errors:
    - label: total
      symerror: 4.50549404048787
    value: 649.958774674451
  - errors:
    - label: total
      symerror: 4.45861342630222
    value: 635.920205886165
  - errors:
    - label: total
      symerror: 4.44379302916171
    value: 622.416583617026
  - errors:
    - label: total
      symerror: 4.46210078849851
    value: 609.424309812243
  - errors:
    - label: total
      symerror: 4.51358473476395
    value: 596.92063350539
  - errors:
    - label: total
      symerror: 4.59730569414125
    value: 584.883615989348
  - errors:
    - label: total
      symerror: 4.71147499884783
    value: 573.292495817262
  - errors:
    - label: total
      symerror: 4.85365588969465
    value: 562.127264369516
  - errors:
    - label: total
      symerror: 5.02099481741305
    value: 551.368735133676
  - errors:
    - label: total
      symerror: 5.21043997487663
    value: 540.998617198856
  - errors:
    - label: total
      symerror: 5.41891843433318
    value: 530.999287222345
  - errors:
    - label: total
      symerror: 5.6434693327094
    value: 521.354069180709
  - errors:
    - label: total
      symerror: 5.88132181096309
    value: 512.046699013361
  - errors:
    - label: total
      symerror: 6.12994723327734
    value: 503.062020836372
  - errors:
    - label: total
      symerror: 6.3870660399259
    value: 494.385138989932
  - errors:
    - label: total
      symerror: 6.65065196262457
    value: 486.002017022598
  - errors:
    - label: total
      symerror: 6.9189142755461
    value: 477.899145343395
  - errors:
    - label: total
      symerror: 7.1902825024481
    value: 470.06384126566
- header:
    name: signal
  values:
  - errors:
    - label: total
      symerror: 1.35640573155805e-43
    value: 3.26655673177687e-43
  - errors:
    - label: total
      symerror: 4.80959982913857e-40
    value: 1.15826926512505e-39
  - errors:
    - label: total
      symerror: 1.20874485033371e-36
    value: 2.91095321701424e-36
  - errors:
    - label: total
      symerror: 2.15343746614813e-33
    value: 5.18600407521795e-33
  - errors:
    - label: total
      symerror: 2.72003771230639e-30
    value: 6.5505160388968e-30
  - errors:
    - label: total
      symerror: 2.43637518995799e-27
    value: 5.86738731098767e-27
  - errors:
    - label: total
      symerror: 1.54785754581566e-24
    value: 3.72761952304175e-24
  - errors:
    - label: total
      symerror: 6.97648840791112e-22
    value: 1.68010902953393e-21
  - errors:
    - label: total
      symerror: 2.23138698675606e-19
    value: 5.37372558461811e-19
  - errors:
    - label: total
      symerror: 5.06606480134583e-17
    value: 1.22003230268247e-16
  - errors:
    - label: total
      symerror: 8.16702180302253e-15
    value: 1.96681858742959e-14
  - errors:
    - label: total
      symerror: 9.35206545426457e-13
    value: 2.25220608073756e-12
  - errors:
    - label: total
      symerror: 7.60975822889118e-11
    value: 1.83261589002944e-10
  - errors:
    - label: total
      symerror: 4.40187129981562e-09
    value: 1.06007826362557e-08
  - errors:
    - label: total
      symerror: 1.81094445044216e-07
    value: 4.36119713138537e-07
  - errors:
    - label: total
      symerror: 5.30133835334223e-06
    value: 1.27669192798596e-05
  - errors:
    - label: total
      symerror: 0.000110484322205617
    value: 0.000266073268536029
  - errors:
    - label: total
      symerror: 0.0016401365231869
    value: 0.00394984986880307
  - errors:
    - label: total
      symerror: 0.0173522428218927
    value: 0.0417884444768285
  - errors:
    - label: total
      symerror: 0.130904965669554
    value: 0.315251172183783
  - errors:
    - label: total
      symerror: 0.704530047636807
    value: 1.69668065852661
  - errors:
    - label: total
      symerror: 2.70635793790211
    value: 6.51757179652734
  - errors:
    - label: total
      symerror: 7.42310866662649
    value: 17.8766611062926
  - errors:
    - label: total
      symerror: 14.5424981321465
    value: 35.0218920970744
  - errors:
    - label: total
      symerror: 20.353585335398
    value: 49.0164112745539
  - errors:
    - label: total
      symerror: 20.353585335398
    value: 49.0164112745539
  - errors:
    - label: total
      symerror: 14.5424981321465
    value: 35.0218920970744
  - errors:
    - label: total
      symerror: 7.42310866662649
    value: 17.8766611062926
  - errors:
    - label: total
      symerror: 2.7063579378991
    value: 6.51757179652734
  - errors:
    - label: total
      symerror: 0.704530047636807
    value: 1.69668065852661
  - errors:
    - label: total
      symerror: 0.130904965669314
    value: 0.315251172183782
  - errors:
    - label: total
      symerror: 0.0173522428218927
    value: 0.0417884444768283
  - errors:
    - label: total
      symerror: 0.00164013652318305
    value: 0.00394984986880304
  - errors:
    - label: total
      symerror: 0.000110484322205614
    value: 0.000266073268536029
  - errors:
    - label: total
      symerror: 5.30133835334223e-06
    value: 1.27669192798595e-05
  - errors:
    - label: total
      symerror: 1.81094445044164e-07
    value: 4.36119713138532e-07
  - errors:
    - label: total
      symerror: 4.40187129980827e-09
    value: 1.06007826362556e-08
  - errors:
    - label: total
      symerror: 7.60975822890492e-11
    value: 1.83261589002941e-10
  - errors:
    - label: total
      symerror: 9.35206545426079e-13
    value: 2.25220608073751e-12
  - errors:
    - label: total
      symerror: 8.16702180302881e-15
    value: 1.96681858742956e-14
  - errors:
    - label: total
      symerror: 5.06606480134583e-17
    value: 1.22003230268244e-16
  - errors:
    - label: total
      symerror: 2.23138698676315e-19
    value: 5.37372558461797e-19
  - errors:
    - label: total
      symerror: 6.97648840791101e-22
    value: 1.68010902953388e-21
  - errors:
    - label: total
      symerror: 1.54785754581566e-24
    value: 3.72761952304164e-24
  - errors:
    - label: total
      symerror: 2.43637518995799e-27
    value: 5.86738731098749e-27
  - errors:
    - label: total
      symerror: 2.72003771230779e-30
    value: 6.55051603889673e-30
  - errors:
    - label: total
      symerror: 2.15343746614881e-33
    value: 5.18600407521777e-33
  - errors:
    - label: total
      symerror: 1.20874485033291e-36
    value: 2.91095321701414e-36
  - errors:
    - label: total
      symerror: 4.80959982914029e-40
    value: 1.15826926512501e-39
  - errors:
    - label: total
      symerror: 1.35640573155747e-43
    value: 3.26655673177674e-43
  - errors:
    - label: total
      symerror: 2.71092670228289e-47
    value: 6.5285744985192e-47
  - errors:
    - label: total
      symerror: 3.83919764740856e-51
    value: 9.2457268706406e-51
  - errors:
    - label: total
      symerror: 3.85221044201677e-55
    value: 9.27706486254497e-55
  - errors:
    - label: total
      symerror: 2.73831449823469e-59
    value: 6.59453100928755e-59
  - errors:
    - label: total
      symerror: 1.37886422196035e-63
    value: 3.32064226924307e-63
  - errors:
    - label: total
      symerror: 4.91800821566375e-68
    value: 1.18437665589672e-67
  - errors:
    - label: total
      symerror: 1.24238018732357e-72
    value: 2.99195533454073e-72
  - errors:
    - label: total
      symerror: 2.22273725186872e-77
    value: 5.35289490757497e-77
  - errors:
    - label: total
      symerror: 2.81619980877624e-82
    value: 0.0
  - errors:
    - label: total
      symerror: 2.52671458436482e-87
    value: 0.0
independent_variables:
- header:
    name: m
    units: GeV
  values:
  - high: 101.0
    low: 100.0
  - high: 102.0
    low: 101.0
  - high: 103.0
    low: 102.0
  - high: 104.0
    low: 103.0
  - high: 105.0
    low: 104.0
  - high: 106.0
    low: 105.0
  - high: 107.0
    low: 106.0
  - high: 108.0
    low: 107.0
  - high: 109.0
    low: 108.0
  - high: 110.0
    low: 109.0
  - high: 111.0
    low: 110.0
  - high: 112.0
    low: 111.0
  - high: 113.0
    low: 112.0
  - high: 114.0
    low: 113.0
  - high: 115.0
    low: 114.0
  - high: 116.0
    low: 115.0
  - high: 117.0
    low: 116.0
  - high: 118.0
    low: 117.0
  - high: 119.0
    low: 118.0
  - high: 120.0
    low: 119.0
  - high: 121.0
    low: 120.0
  - high: 122.0
    low: 121.0
  - high: 123.0
    low: 122.0
  - high: 124.0
    low: 123.0
  - high: 125.0
    low: 124.0
  - high: 126.0
    low: 125.0
  - high: 127.0
    low: 126.0
  - high: 128.0
    low: 127.0
  - high: 129.0
    low: 128.0
  - high: 130.0
    low: 129.0
  - high: 131.0
    low: 130.0
  - high: 132.0
    low: 131.0
  - high: 133.0
    low: 132.0
  - high: 134.0
    low: 133.0
  - high: 135.0
    low: 134.0
  - high: 136.0
    low: 135.0
  - high: 137.0
    low: 136.0
  - high: 138.0
    low: 137.0
  - high: 139.0
    low: 138.0
  - high: 140.0
    low: 139.0
  - high: 141.0
    low: 140.0
  - high: 142.0
    low: 141.0
  - high: 143.0
    low: 142.0
  - high: 144.0
    low: 143.0
  - high: 145.0
    low: 144.0
  - high: 146.0
    low: 145.0
  - high: 147.0
    low: 146.0
  - high: 148.0
    low: 147.0
  - high: 149.0
    low: 148.0
  - high: 150.0
    low: 149.0
  - high: 151.0
    low: 150.0
  - high: 152.0
    low: 151.0
  - high: 153.0
    low: 152.0
  - high: 154.0
    low: 153.0
  - high: 155.0
    low: 154.0
  - high: 156.0
    low: 155.0
  - high: 157.0
    low: 156.0
  - high: 158.0
    low: 157.0
  - high: 159.0
    low: 158.0
  - high: 160.0
    low: 159.0
