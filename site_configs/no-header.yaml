# A table with no header and no ids: one hospital of UCI Heart Disease (CC BY 4.0).
name: cleveland

features:
  table: processed.cleveland.data
  names: [age, sex, cp, trestbps, chol, fbs, restecg, thalach, exang, oldpeak, slope, ca, thal, disease]
  each_row_is_a_patient: true    # a row's position is then its id: add rows at the end only
  words:
    disease: {1: yes, 2: yes, 3: yes, 4: yes}
